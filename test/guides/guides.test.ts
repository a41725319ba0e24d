// Follows each page of docs/guides as it is written: see guide.ts for how a page is read.
// With UPDATE_GUIDES=1, an output that differs is written into its page.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { test, vi } from 'vitest';
import { freePort, noPostgres, startPostgres } from '../support/postgres.js';
import { stepsOf } from './guide.js';
import { comparable, ID } from './output.js';
import { newReader } from './reader.js';

const FOLDER = 'docs/guides';
const POSTGRES_PORT = '5432';
const PORTS = ['8123', '3000'];

// Much of a guide's time goes on waiting. More at once would only take the cores from other test files.
vi.setConfig({ maxConcurrency: 3 });

const ID_OR_WORD = new RegExp(`${ID.source}|\\w+`, 'g');

/** Replaces ids and whole words, all in one pass. */
function swap(text, pairs) {
  const words = new Map(pairs);
  return text.replace(ID_OR_WORD, (word) => words.get(word) ?? word);
}

async function follow(page, real, { expect, onTestFinished }) {
  const markdown = readFileSync(page, 'utf8');
  const reader = newReader();
  const terminals = new Map();
  const updates = [];
  let unfinished = '';
  onTestFinished(() => {
    if (unfinished) console.error(`Stopped at ${unfinished}. Unread output:\n${reader.unread()}`);
    return reader.leave();
  });

  async function perform({ commands, terminal, action, shown }) {
    const finish = async (program) => ({ printed: await program.read(), code: await program.ended });
    if (!terminal) return finish(reader.type(swap(commands, real)));
    if (commands) terminals.set(terminal, reader.open(swap(commands, real)));
    const program = terminals.get(terminal);
    if (action !== 'ctrl-c') return { printed: await program.read(shown.text.split('\n').length - 1) };
    program.signal('SIGINT');
    return finish(program);
  }

  /** An id that the guide shows for the first time stands for the new one in its place, in later commands too. */
  function learnIds(shown, printed) {
    const fresh = (text, known) => [...new Set(text.match(ID))].filter((id) => !known.includes(id));
    const ids = fresh(printed, [...real.values()]);
    for (const [n, id] of fresh(shown, [...real.keys()]).entries()) if (ids[n]) real.set(id, ids[n]);
  }

  for (const step of stepsOf(markdown)) {
    if (step.file) {
      reader.write(step.file, swap(step.content, real));
      continue;
    }
    unfinished = `${page}:${step.line}`;
    const { shown } = step;
    const { printed, code } = await perform(step);
    learnIds(shown.text, printed);
    const asShown = [...real].map((pair) => pair.toReversed());
    const text = swap(printed.replaceAll(reader.home, '~'), asShown);
    const [actual, expected] = [text, shown.text].map((output) => comparable(output, shown.notes));
    if (process.env.UPDATE_GUIDES && shown.line && actual !== expected) updates.unshift({ ...shown, text });
    else expect(actual, unfinished).toBe(expected);
    if (code !== undefined) {
      // A load test on a busy machine may find no best load, and then exits with 1.
      const allowed = shown.notes?.includes('measured') ? [0, 1] : [step.code ?? 0];
      // A program with no handler is ended by the signal, and has no code.
      expect(allowed, `${unfinished} printed:\n${text}`).toContain(step.action ? (code ?? 0) : code);
    }
  }
  unfinished = '';

  const lines = markdown.split('\n');
  for (const { line, lastLine, text } of updates) lines.splice(line, lastLine - line - 1, text.trimEnd());
  if (updates.length > 0) writeFileSync(page, lines.join('\n'));
}

for (const [n, name] of readdirSync(FOLDER).sort().reverse().entries()) {
  test.concurrent(`${name} works as it is written`, async (context) => {
    const page = `${FOLDER}/${name}`;
    // What stands for each port and id of the guide in this run.
    const real = new Map();
    if (readFileSync(page, 'utf8').includes(POSTGRES_PORT)) {
      if (noPostgres) context.skip(noPostgres);
      const postgres = await startPostgres();
      context.onTestFinished(() => postgres.stop());
      real.set(POSTGRES_PORT, new URL(postgres.url).port);
    }
    // Above the ports of the tests' Postgres servers, below those that the system hands out, and apart for each guide.
    const first = 30_000 + (process.pid % 130) * 20 + n * PORTS.length;
    for (const [i, port] of PORTS.entries()) real.set(port, String(await freePort(first + i)));
    await follow(page, real, context);
  });
}
