import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { start } from '../support/harness.js';
import { calls } from '../support/scripts.js';
import { durable } from './support.js';

const WORKERS = [0, 1, 2, 3];
const POINTS = Number(process.env.CRASH_POINTS ?? 20);

/** Each kind of point, with how many of it every run passes at the least. */
const KINDS = Object.entries({ 'before commit': 16, 'after commit': 16, event: 140, effect: 8 });
const kills = fc.sample(fc.nat(), { seed: 9, numRuns: POINTS, unbiased: true }).map((random, index) => {
  const [at, passes] = KINDS[index % KINDS.length];
  return { at, after: random % passes };
});

function script({ prompt, round, messages }) {
  const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
  if (prompt === 'lead')
    return round ? 'all done' : calls(...WORKERS.map((n) => ['delegate', { agent: 'w', task: String(n) }]));
  return round < 2 ? calls([['read', 'push'][round], { n: prompt }]) : results.join('|');
}

/** How many replies each engine has in the ledger, by its prompt. */
async function finishedRounds(ledger) {
  const { runtime } = await start({ ledger, threads: 0 });
  const { steps } = (await runtime.runs()).length ? await runtime.inspect('lead') : { steps: [] };
  await runtime.close();
  const replies = steps.filter(({ kind, status }) => kind === 'model' && status === 'done');
  // The lead's prompt and reply are its steps 1 and 2, so worker n is started by step n + 3.
  return (prompt) =>
    replies.filter(({ nodeId }) => nodeId === (prompt === 'lead' ? 'lead' : `lead/w-s${Number(prompt) + 3}`)).length;
}

test.each(kills)(
  'killed at $at $after, a fan-out finishes, repeats no unsafe tool and buys no finished call again',
  async (kill) => {
    const { server, ledger, effects, fanOut } = await durable(script);
    expect(await fanOut({ kill })).toMatchObject({ signal: 'SIGKILL' });
    const finished = await finishedRounds(ledger);
    const before = server.requests.length;
    const { stdout, stderr } = await fanOut();

    expect(stderr).toBe('');
    const { status, text, toolResults } = JSON.parse(stdout);
    expect([status, text, server.rejected]).toEqual(['completed', 'all done', []]);
    expect(server.requests.slice(before).filter(({ prompt, round }) => round < finished(prompt))).toEqual([]);
    const lines = readFileSync(effects, 'utf8').split('\n');
    for (const n of WORKERS) {
      const [read, push] = toolResults[n].result.report.split('|');
      const ran = (name) => lines.filter((line) => line.startsWith(`${name} ${n} `));
      expect([read, new Set(ran('read')).size]).toEqual([`read ${n} ok`, 1]);
      expect(push).toMatch(new RegExp(`^push ${n} ok$|outcome of this call is unknown`));
      expect(push.endsWith('ok') ? [1] : [0, 1]).toContain(ran('push').length);
    }
  },
);
