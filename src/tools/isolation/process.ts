import { fork } from 'node:child_process';
import { abortable, deferred } from '../../core/async.js';
import { RookeryError } from '../../core/errors.js';
import { toolProcessEntry } from '../../threads/entry.js';
import { IDLE_MS, Isolate, type Isolates, type ModuleSettings } from './isolate.js';
import { OUT_OF_MEMORY, portTo } from './protocol.js';
import { kill, killTrees } from './subprocesses.js';

/** Room on the heap for Node itself, which the cap does not count. */
const BASE_HEAP_MB = 16;
/** V8's default lets short-lived garbage alone take more than a small cap. */
const SEMI_SPACE_MB = 4;
/** How long to wait for the rest of a dead process's stderr. A subprocess that escaped may hold the pipe open for ever. */
const LAST_WORDS_MS = 100;

interface ToolProcess {
  isolate: Isolate;
  /** Ends it and its subprocesses by force. Never rejects. */
  kill(): Promise<void>;
}

/** piscina has no processes, so this does for them what it does for threads. */
export function toolProcesses(settings: ModuleSettings, memoryMb: number): Isolates {
  const all = new Set<ToolProcess>();
  /** Each with the timer that retires it. */
  const idle = new Map<ToolProcess, NodeJS.Timeout>();
  /** Calls in the order they came. The first `max` are running. */
  const calls: (() => void)[] = [];

  const wake = (child: ToolProcess) => {
    clearTimeout(idle.get(child));
    idle.delete(child);
  };
  const retire = async (child: ToolProcess) => {
    wake(child);
    await child.kill();
    all.delete(child);
  };

  return {
    async use(work, signal) {
      const turn = deferred();
      if (calls.push(turn.resolve) <= settings.max) turn.resolve();
      let child: ToolProcess | undefined;
      try {
        await abortable(turn.promise, signal);
        signal.throwIfAborted();
        for (const each of idle.keys()) if (!each.isolate.usable) void retire(each);
        child = [...idle.keys()].at(-1) ?? start(settings, memoryMb);
        all.add(child);
        wake(child);
        return await work(child.isolate);
      } finally {
        if (child?.isolate.usable) idle.set(child, setTimeout(retire, IDLE_MS, child).unref());
        else if (child) await retire(child);
        calls.splice(calls.indexOf(turn.resolve), 1);
        calls[settings.max - 1]?.();
      }
    },
    close: async () => void (await Promise.all([...all].map(retire))),
  };
}

function start(settings: ModuleSettings, memoryMb: number): ToolProcess {
  const child = fork(toolProcessEntry(), [String(memoryMb), String(process.pid)], {
    execArgv: [`--max-old-space-size=${memoryMb + BASE_HEAP_MB}`, `--max-semi-space-size=${SEMI_SPACE_MB}`],
    // A process group of its own, by which its subprocesses are found even when it has died.
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
  });
  const ended = deferred<Error>();
  const isolate = new Isolate(portTo(child), settings);
  void ended.promise.then((reason) => isolate.died(reason));
  let outOfMemory = false;

  child.stderr?.on('data', (chunk: Buffer) => {
    outOfMemory ||= chunk.includes(OUT_OF_MEMORY) || chunk.includes('<--- Last few GCs');
    if (!outOfMemory) process.stderr.write(chunk);
  });
  child.on('error', (cause) => {
    ended.resolve(new RookeryError('tool_crashed', `The tool's process could not start: ${cause.message}`));
  });
  child.on('exit', () => {
    if (child.pid) kill(-child.pid);
    setTimeout(() => child.stderr?.destroy(), LAST_WORDS_MS).unref();
  });
  child.on('close', (code, signal) => {
    ended.resolve(
      outOfMemory
        ? new RookeryError('tool_out_of_memory', `The tool ran out of memory: its cap is ${memoryMb} MB.`)
        : new RookeryError('tool_crashed', `The tool's process ended with ${signal ?? `exit code ${code}`}.`),
    );
  });

  return {
    isolate,
    async kill() {
      if (child.pid && child.exitCode === null && child.signalCode === null) await killTrees([child.pid]);
      await ended.promise;
    },
  };
}
