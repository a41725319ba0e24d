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
import { checkModel } from '../../models/config.js';
import { checkPricingMap } from '../../models/pricing.js';
import { checkData } from '../../tools/content.js';
import { ToolRegistry } from '../../tools/registry.js';
import { checkSchema } from '../../tools/schema.js';
import { checkTool } from '../../tools/tool.js';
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

export const checkTools: check.Check = (value, path) => {
  if (!(value instanceof ToolRegistry)) listOf(checkTool)(value, path);
};

/** An agent may list itself among its sub-agents, so each table is walked once. */
const walking = new Set<unknown>();

const checkSubAgents: check.Check = (value, path) => {
  if (walking.has(value)) return;
  walking.add(value);
  try {
    check.mapOf(checkSubAgent)(value, path);
  } finally {
    walking.delete(value);
  }
  for (const name of Object.keys(value as object)) {
    if (!/^[\w-]{1,64}$/.test(name))
      check.refuse(`${path}.${name} must be named with 1 to 64 letters, digits, - or _.`);
  }
};

const engine: check.Checks<Omit<EngineOptions, 'id'>> = {
  model: checkModel,
  adapter: checkAdapter,
  systemPrompt: check.orFunction(check.string),
  tools: check.orFunction(checkTools),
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
  subAgents: checkSubAgents,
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
export const checkChildOptions = shape({ ...child, id: checkName });
const checkSubAgent = shape(subAgent, ['description']);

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

const stream: check.Checks<StreamOptions> = { ...call, ...ATTACHMENT_CHECKS, maxRounds: integer(0) };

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
    output: checkSchema,
  } satisfies check.Checks<TaskOptions>),
};
