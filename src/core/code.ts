import type { Awaitable } from './async.js';

/** A custom sandbox for running code blocks. `argv` starts with `bash`, `python3`, `node` or `tsx`. */
export interface Sandbox {
  /** Must kill every process that it started when `signal` aborts. */
  run(argv: string[], options: { cwd: string; signal: AbortSignal }): Promise<{ output: string; exitCode: number }>;
}

export type SandboxLevel = 'workspace' | 'read-only' | 'network' | 'none';

/** A block that the model asked to run, and how it went. */
export interface BlockRun {
  language: string;
  code: string;
  /** What the model was shown. */
  output: string;
  /** Absent unless the block ran to its end. */
  exitCode?: number;
  /** Why the block failed, in a word: `exit`, `timeout`, `limit`, `denied`, `skipped`. */
  failure?: string;
  /** The files whose content it changed, relative to the workspace. Absent when that is unknown. */
  changed?: string[];
}

/** The turn so far, as guards and pace signals see it. It is rebuilt from the ledger, so a crash does not alter it. */
export interface CodeTurn {
  prompt: string;
  /** The latest reply. */
  reply: string;
  modelCalls: number;
  /** The blocks of each round that had any. */
  rounds: BlockRun[][];
  /** The files that differ from how the turn found them. */
  changed: string[];
  /** The reply is meant to be JSON for the caller. */
  expectsOutput: boolean;
}

/**
 * A check that keeps the turn from ending while `when` returns true. `when` runs on the main thread; if it throws, the
 * call fails.
 */
export interface Guard {
  when(turn: CodeTurn): Awaitable<boolean>;
  /** What the model is told. */
  text: string;
}

/** A count that is read after each round that ran code. `count` runs on the main thread; if it throws, the call fails. */
export interface PaceSignal {
  count(turn: CodeTurn): Awaitable<number>;
  /** The count at which the model is told `text`, once. */
  nudge?: number | false;
  /** The count at which the turn ends with `status`. */
  stop?: number | false;
  text?: string;
  /** Defaults to `'stalled'`. */
  status?: 'stalled' | 'max_rounds' | 'stop_condition';
}

/**
 * Changes to a table, by row name: `false` removes a row, a known name has its fields overridden, and a new name is
 * added at the end.
 */
export type TableChanges<Row> = false | Record<string, false | Partial<Row> | undefined>;

export interface CodeOptions<Folder = string> {
  /** The folder that blocks run in. Defaults to the current one. */
  workspace?: Folder;
  sandbox?: SandboxLevel | Sandbox;
  /** Further files and folders that a block may read. A file that holds secrets is shown only if it is named itself. */
  readable?: string[];
  /** Lets a confined block write to `.git`, so that it can commit, and can also destroy the history. Default false. */
  commits?: boolean;
  /** Further environment variables for blocks. */
  env?: Record<string, string>;
  /** For each block, each `run_command`, and `verify`. Defaults to two minutes. */
  timeoutMs?: number;
  /** What all of a block's processes may use together, in the confined levels of the sandbox. */
  limits?: {
    /** In MiB. Defaults to 8,192, or three quarters of the machine's memory if that is less. */
    memoryMb?: number;
    /** Defaults to 3,600. */
    cpuSeconds?: number;
    /** At one time. Defaults to 1,024. */
    processes?: number;
  };
  guards?: TableChanges<Guard>;
  pace?: TableChanges<PaceSignal>;
  /** A shell command that must pass before a turn may end `completed`. In tool mode it is not inherited. */
  verify?: string;
}
