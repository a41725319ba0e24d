// What the benchmarks' model says. It runs in the server's process.
import { textOf } from '../testing/request.js';
import type { Script, ScriptedReply, ScriptedRequest, WireMessage } from '../testing/types.js';
import { postsBefore } from './conversation.js';
import { answerPieces, HELD, roundPieces, TOOL, work } from './job.js';

export interface Scenario {
  /** Tool calls before the answer. */
  rounds: number;
  /** Set when each job is one of this many posts to a conversation. */
  posts?: number;
  resultBytes?: number;
  spinMs?: number;
  latencyMs?: number;
  /** Left out or 0, a reply comes all at once. */
  tokensPerSecond?: number;
  /** The share of requests that meet a cut stream, a 429 or a 500. */
  faultRate?: number;
  /** How many requests are answered at once. Left out or 0, all are. */
  slots?: number;
}

/** One fewer than an engine's default attempts, so that every job can complete and any that fails is a bug. */
const MAX_FAULTS_IN_A_ROW = 3;
/** Its multiples fall evenly between 0 and 1, so that even a short run has its share of faults. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

const FAULTS: ScriptedReply[] = [
  { cut: true },
  { error: { status: 429, headers: { 'retry-after-ms': '10' } } },
  { error: { status: 500 } },
];

/** As against a request that is held, or that steers the server. */
export function isJob({ prompt }: ScriptedRequest): boolean {
  return !prompt.startsWith('await ') && prompt !== 'release' && !prompt.startsWith(HELD);
}

/** Besides jobs it takes two prompts: `await N` is answered once N jobs are held, and `release` lets them go. */
export function scriptFor(scenario: Scenario): Script {
  const { latencyMs = 0, tokensPerSecond = 0, faultRate = 0 } = scenario;
  const pace = { latencyMs, pieceMs: tokensPerSecond && 1000 / tokensPerSecond };
  const nextFault = faultsAt(faultRate);
  const held: (() => void)[] = [];
  let onHeld = () => {};

  return async (request) => {
    const { prompt } = request;
    if (prompt.startsWith('await ')) {
      await new Promise<void>((resolve) => {
        onHeld = () => held.length >= Number(prompt.split(' ')[1]) && resolve();
        onHeld();
      });
      return 'They are held.';
    }
    if (prompt === 'release') {
      for (const release of held.splice(0)) release();
      return 'They are released.';
    }
    if (prompt.startsWith(HELD)) {
      await new Promise<void>((resolve) => {
        held.push(resolve);
        onHeld();
      });
      return { text: answerPieces(prompt) };
    }
    return { ...replyTo(request, scenario), ...pace, ...nextFault(prompt) };
  };
}

/** The right answer is given only to a history that has every tool result in order, and all of any earlier posts. */
function replyTo({ prompt: job, round, messages }: ScriptedRequest, scenario: Scenario): ScriptedReply {
  const { rounds, posts, resultBytes: bytes = 0, spinMs = 0 } = scenario;
  const mistake = posts === undefined ? undefined : findHistoryMistake(job, round, messages, scenario);
  if (mistake) return { text: mistake };
  if (round < rounds)
    return { text: roundPieces(job, round), toolCalls: [{ name: TOOL.name, args: { job, round, spinMs, bytes } }] };
  const results = messages
    .slice(messages.findLastIndex(({ role }) => role === 'user'))
    .filter(({ role }) => role === 'tool');
  for (let index = 0; index < Math.max(rounds, results.length); index++) {
    const text = textOf(results[index]);
    if (index >= rounds || text !== work({ job, round: index, spinMs: 0, bytes }))
      return { text: `Tool result ${index} is wrong: ${text}` };
  }
  return { text: answerPieces(job) };
}

/** Compares the role and text of each message with what was said. The server has already paired calls with results. */
function findHistoryMistake(prompt: string, round: number, messages: WireMessage[], scenario: Scenario) {
  const { rounds, resultBytes: bytes = 0 } = scenario;
  const said: [role: string, text: string][] = [];
  const addRounds = (job: string, count: number) => {
    said.push(['user', job]);
    for (let index = 0; index < count; index++)
      said.push(
        ['assistant', roundPieces(job, index).join('')],
        ['tool', work({ job, round: index, spinMs: 0, bytes })],
      );
  };
  for (const job of postsBefore(prompt)) {
    addRounds(job, rounds);
    said.push(['assistant', answerPieces(job).join('')]);
  }
  addRounds(prompt, round);

  const sent = messages.filter(({ role }) => role !== 'system' && role !== 'developer');
  if (sent.length !== said.length) return `The history has ${sent.length} messages, and should have ${said.length}.`;
  const wrong = said.findIndex(([role, text], index) => sent[index]?.role !== role || textOf(sent[index]) !== text);
  return wrong < 0 ? undefined : `Message ${wrong} of the history is wrong: ${textOf(sent[wrong])}`;
}

function faultsAt(rate: number): (job: string) => ScriptedReply | undefined {
  const inARow = new Map<string, number>();
  let requests = 0;
  let faults = 0;
  return (job) => {
    const count = inARow.get(job) ?? 0;
    inARow.delete(job);
    if ((++requests * GOLDEN_RATIO) % 1 >= rate || count >= MAX_FAULTS_IN_A_ROW) return undefined;
    inARow.set(job, count + 1);
    return FAULTS[faults++ % FAULTS.length];
  };
}
