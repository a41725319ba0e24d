// What the tiny model says. Each string in a reply is one token, and so one event in a stream.
// A call must match its tool's schema: llama-server crashes on a token that its grammar does not allow.
import { PROMPTS } from '../../support/prompts.js';

export const TEXT = 'Rooks roost in elms.';
export const AFTER_TOOLS = 'That is finished.';
/** Two tokens, because Ollama breaks off a reply that repeats one. */
export const CAWS = ['kaah ', 'kraa '];

/** A token of four characters, which is what Rookery's estimate expects. Most other text takes a token for each byte. */
export const FILLER = 'twig';
/** A token of five characters, as a good tokenizer makes of English. */
export const LONG_FILLER = 'straw';

/** Each call is cut inside its arguments, so that a server can stream them in parts. No two tokens may be the same. */
function calls(name: string, ...argumentLists: object[]) {
  return argumentLists.flatMap((args, n) => {
    const json = JSON.stringify(args);
    const opening = `${n === 0 ? '' : '\n'}<tool_call>\n{"name": "${name}", "arguments": `;
    return [opening + json.slice(0, -4), `${json.slice(-4)}}\n</tool_call>`];
  });
}

const delegations = (agent: string, ...tasks: string[]) => calls('delegate', ...tasks.map((task) => ({ agent, task })));

export interface Reply {
  tokens: string[];
  /** The tokens repeat until the server stops them. */
  endless?: boolean;
}

export const DEFAULT_REPLY: Reply = { tokens: ['Rooks ', 'roost ', 'in ', 'elms.'] };
export const TOOL_RESULT_REPLY: Reply = { tokens: ['That ', 'is ', 'finished.'] };

/** By how the last message starts. */
export const REPLIES: Record<string, Reply> = {
  [PROMPTS.reasoning]: { tokens: ['<think>\n', 'Nine ', 'less two.', '\n</think>\n\n', 'Seven ', 'are left.'] },
  [PROMPTS.oneCall]: { tokens: calls('ring', { bird: 'Ada' }) },
  [PROMPTS.twoCalls]: { tokens: calls('ring', { bird: 'Bran' }, { bird: 'Cora' }) },
  [PROMPTS.json]: { tokens: ['{"count": 1', '2, "tree": "e', 'lm"}'] },
  [PROMPTS.delegate]: { tokens: delegations('worker', PROMPTS.oneCall) },
  [PROMPTS.wide]: { tokens: delegations('worker', ...[1, 2, 3, 4, 5].map((n) => `${PROMPTS.oneCall} #${n}0${n}`)) },
  [PROMPTS.survey]: { tokens: delegations('worker', `${PROMPTS.read} #aaa`, `${PROMPTS.read} #bbb`) },
  [PROMPTS.read]: { tokens: calls('read_file', { path: 'LICENSE' }) },
  [PROMPTS.endless]: { tokens: CAWS, endless: true },
  [PROMPTS.stuck]: { tokens: ['again '], endless: true },
  // The task in examples/tour.js.
  'Describe how this repository': { tokens: delegations('reader', `${PROMPTS.read} #ccc`, `${PROMPTS.read} #ddd`) },
};
