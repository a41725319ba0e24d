// The checks on what users pass to engines. A wrong option is refused at once, by name.
import { checkCode } from '../../code/options.js';
import { checkBudget } from '../../core/budget.js';
import * as check from '../../core/check.js';
import { CUSTOMER_CHECKS } from '../../core/customer.js';
import type {
  CallOptions,
  ChildOptions,
  EngineOptions,
  ResponseOptions,
  SingleTurnOptions,
  StreamOptions,
  SubAgent,
  TaskOptions,
  TurnOptions,
} from '../../core/engine.js';
import { checkName, checkRunId } from '../../core/ids.js';
import type { Sources } from '../../models/attachments/load.js';
import { isAdapter } from '../../models/backend.js';
import { checkModel } from '../../models/config.js';
import { checkPricingMap } from '../../models/pricing.js';
import { checkData } from '../../tools/content.js';
import { checkSchema } from '../../tools/schema.js';
import { MAX_TOOL_NAME_LENGTH } from '../../tools/tool.js';
import { checkTools } from '../../tools/tool-set.js';
import { TRANSFER } from './agents.js';
import { checkStopCondition } from './stop-conditions.js';

const { shape, integer, milliseconds, oneOf, listOf, callback, boolean } = check;

const checkAdapter: check.Check = (value, path) => {
  check.record(value, path);
  const { stream, name, maxOutputTokens, contextWindow } = value as Record<string, unknown>;
  const fields = shape({ stream: callback, name: check.name, maxOutputTokens: integer(1), contextWindow: integer(1) }, [
    'stream',
  ]);
  fields({ stream, name, maxOutputTokens, contextWindow }, path);
};

/** Each may use up its tries before the next is asked. */
const MAX_FALLBACKS = 8;

const checkFallback: check.Check = (value, path) => {
  listOf((each, at) => (isAdapter(each) ? checkAdapter : checkModel)(each, at))(value, path);
  if ((value as unknown[]).length > MAX_FALLBACKS) check.refuse(`${path} may name at most ${MAX_FALLBACKS} models.`);
};

const checkToolChoice: check.Check = (value, path) =>
  (check.isRecord(value) ? shape({ name: check.name }, ['name']) : oneOf('auto', 'required', 'none'))(value, path);

/** Agents may name each other in a circle, so each is checked once in each role. */
function agentsBy(checkAgent: () => check.Check, maxNameLength: number): check.Check {
  let seen: Set<unknown> | undefined;
  return (value, path) => {
    const isOutermost = !seen;
    const checked = seen ?? new Set();
    seen = checked;
    try {
      check.mapOf((agent, at) => void (checked.has(agent) || (checked.add(agent) && checkAgent()(agent, at))))(
        value,
        path,
      );
    } finally {
      if (isOutermost) seen = undefined;
    }
    for (const name of Object.keys(value as object)) {
      if (name.length > maxNameLength || !/^[\w-]+$/.test(name))
        check.refuse(`${path}.${name} must be named with 1 to ${maxNameLength} letters, digits, - or _.`);
    }
  };
}

const engine: check.Checks<Omit<EngineOptions, 'id'>> = {
  description: check.string,
  model: checkModel,
  adapter: checkAdapter,
  fallback: checkFallback,
  systemPrompt: check.orFunction(check.string),
  tools: check.orFunction(checkTools),
  toolChoice: checkToolChoice,
  maxRounds: integer(0),
  toolExecution: oneOf('sequential', 'parallel'),
  stopConditions: listOf(checkStopCondition),
  retry: shape({ attempts: integer(1), backoffMs: milliseconds(0), patienceMs: milliseconds(0) }),
  timeouts: shape({ stepMs: milliseconds(1), streamIdleMs: milliseconds(1) }),
  budget: checkBudget,
  pricingMap: checkPricingMap,
  broadcast: callback,
  textFlushInterval: milliseconds(0),
  responseMode: oneOf('text', 'blocks'),
  checkGuardrail: callback,
  sanitizeOutput: callback,
  guardrailWindow: integer(1),
  outcomeChecks: listOf(callback),
  supervision: shape({
    strategy: oneOf('one_for_one', 'one_for_all', 'rest_for_one'),
    maxRestarts: integer(0),
    withinMs: milliseconds(1),
    backoffMs: milliseconds(0),
    onExhausted: oneOf('report', 'escalate'),
  }),
  subAgents: agentsBy(() => checkSubAgent, 64),
  handoffs: agentsBy(() => checkHandoff, MAX_TOOL_NAME_LENGTH - TRANSFER.length),
  mode: oneOf('tools', 'code'),
  code: checkCode,
  gate: callback,
};

const child: check.Checks<Omit<ChildOptions, 'id'>> = {
  ...engine,
  purpose: check.name,
  inheritTools: boolean,
  isolate: boolean,
  sharedConversation: boolean,
  restart: oneOf('on_failure', 'never'),
  restartFrom: oneOf('checkpoint', 'start'),
};

const subAgent: check.Checks<SubAgent> = { ...child, description: check.name, output: checkSchema };

export const checkEngineOptions = shape({ ...engine, id: checkRunId });
/** For a named agent or the rows of a batch, whose three options of their own are checked by the caller. */
export const checkAgentOptions = shape({
  ...engine,
  prompt: check.anything,
  output: check.anything,
  completionPhrases: check.anything,
});
export const checkChildOptions = shape({ ...child, id: checkName });
const checkSubAgent = shape(subAgent, ['description']);

const enginesOwn: check.Check = (_, path) =>
  check.refuse(`${path} cannot be set for one agent: it belongs to the engine, whichever agent has the conversation.`);

const checkHandoff = shape(
  {
    ...engine,
    ...Object.fromEntries(
      ['id', 'broadcast', 'supervision', 'stopConditions', 'mode', 'code'].map((name) => [name, enginesOwn]),
    ),
    description: check.name,
    inheritTools: boolean,
  },
  ['description'],
);

const call: check.Checks<CallOptions> = { ...CUSTOMER_CHECKS, signal: check.signal, taskId: checkName };

const isPlace = (value: unknown) => typeof value === 'string' || value instanceof URL;

const checkFileData = shape({ data: checkData, mediaType: check.string, name: check.string }, ['data']);
const checkFile = check.is(
  'a path, a URL or { data, mediaType, name }',
  (value) => !ArrayBuffer.isView(value) && check.isRecord(value),
);

export const ATTACHMENT_CHECKS: check.Checks<Sources> = {
  images: listOf(check.is('a path, a URL or bytes', (value) => isPlace(value) || value instanceof Uint8Array)),
  files: listOf((value, path) => {
    if (isPlace(value)) return;
    checkFile(value, path);
    checkFileData(value, path);
  }),
};

const stream: check.Checks<StreamOptions> = {
  ...call,
  ...ATTACHMENT_CHECKS,
  maxRounds: integer(0),
  output: checkSchema,
  toolChoice: checkToolChoice,
};

export const checkRunOptions = {
  resume: shape({ signal: check.signal }),
  stream: shape(stream),
  turn: shape({ ...call, sink: callback } satisfies check.Checks<TurnOptions>),
  runSingleTurn: shape({
    ...call,
    toolsEnabled: boolean,
    streaming: boolean,
  } satisfies check.Checks<SingleTurnOptions>),
  runResponse: shape({ ...stream, streaming: boolean, onChunk: callback } satisfies check.Checks<ResponseOptions>),
  runTask: shape({
    ...stream,
    taskName: check.string,
    taskContext: check.anything,
    completionPhrases: listOf(check.name),
    onCompletion: callback,
    onMessage: callback,
    enableEvents: boolean,
  } satisfies check.Checks<TaskOptions>),
};
