// Main thread: makes one request of an AI SDK model, and yields its parts as plain data for a host to read.
import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4Content,
  LanguageModelV4StreamPart,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider';
import { isRecord } from '../../core/check.js';
import type { ToolSpec } from '../../core/model.js';
import { classify, errorOf, type ModelError, type ModelErrorCode, mayRefuseJsonMode } from '../errors.js';
import type { WireRequest } from '../protocol.js';
import { REMEDIES } from '../providers/dialects.js';
import * as wire from '../wire.js';
import { encodeMessages } from './encode.js';
import { type SdkModel, sdkOriginOf } from './options.js';

/** A reply that is not streamed comes as its whole blocks. */
export type SdkPart = LanguageModelV4StreamPart | LanguageModelV4Content;

/** By a tool's name, what the AI SDK says of it beyond its description and schema. */
export type SdkFields = (name: string) => object | undefined;

/** What the AI SDK's own errors mean, by their names. */
const MEANINGS: [RegExp, ModelErrorCode][] = [
  [/^AI_LoadAPIKey/, 'auth_failed'],
  [/^AI_NoSuchModel/, 'model_not_found'],
  [/^AI_(UnsupportedFunctionality|InvalidPrompt|InvalidArgument|LoadSetting)/, 'bad_request'],
  [/^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)/, 'stream_cut'],
];

/** Where a thinking budget is among the provider options. These providers add it to the output limit that they are given. */
const THINKING = [
  ['anthropic', 'thinking'],
  ['bedrock', 'reasoningConfig'],
  ['amazonBedrock', 'reasoningConfig'],
] as const;

const STALE_REASONING = Object.values(REMEDIES)
  .flat()
  .filter(({ change }) => change.staleReasoning);

/** `otherwise` is the code for an error that says nothing known. */
function faultOf(thrown: unknown, otherwise: ModelErrorCode): ModelError {
  // In a stream, some providers give the server's own JSON for an error.
  const fault = classify(isRecord(thrown) && !(thrown instanceof Error) ? { ...thrown, error: thrown } : thrown);
  const meant = MEANINGS.find(([name]) => name.test(fault.cause.name))?.[1];
  if (meant) return errorOf({ ...fault, code: meant, billed: meant === 'stream_cut' });
  return errorOf(fault.code === 'adapter_error' ? { ...fault, code: otherwise } : fault);
}

/** The provider options and the output limit, such that thinking and text together stay within the request's limit. */
function limitsOf({ params, languageModel }: SdkModel, request: WireRequest) {
  const providerOptions = { ...(params?.providerOptions as SharedV4ProviderOptions) };
  let { maxOutputTokens } = request;
  for (const [provider, field] of THINKING) {
    const thinking = providerOptions[provider]?.[field];
    if (!isRecord(thinking) || !/anthropic|bedrock/.test(languageModel.provider)) continue;
    const asked = Number(thinking.budgetTokens ?? 0);
    const budgetTokens = wire.forcesCall(request) ? 0 : wire.thinkingWithin(asked, maxOutputTokens ?? Infinity);
    const fitted = budgetTokens
      ? { ...thinking, budgetTokens }
      : asked || wire.forcesCall(request)
        ? undefined
        : thinking;
    providerOptions[provider] = { ...providerOptions[provider], [field]: fitted };
    if (maxOutputTokens) maxOutputTokens -= budgetTokens;
  }
  // Without its pings, a model that thinks in silence would look stalled.
  if (/anthropic/.test(languageModel.provider))
    providerOptions.anthropic = { includePings: true, ...providerOptions.anthropic };
  return { providerOptions, ...(maxOutputTokens && { maxOutputTokens }) };
}

function callOptions(
  model: SdkModel,
  request: WireRequest,
  fieldsOf: SdkFields,
  origin: string,
): LanguageModelV4CallOptions {
  const { specificationVersion, provider } = model.languageModel;
  const { toolChoice = 'auto', output } = request;
  const prompt = encodeMessages(request.messages, { specificationVersion, provider, origin });
  if (/anthropic/.test(provider))
    for (const index of wire.cacheMarksIn(prompt))
      Object.assign(prompt[index] ?? {}, { providerOptions: { anthropic: { cacheControl: { type: 'ephemeral' } } } });
  const toolOf = ({ name, description, parameters }: ToolSpec) =>
    ({ type: 'function', name, description, inputSchema: parameters, ...fieldsOf(name) }) as const;
  return {
    ...model.params,
    ...limitsOf(model, request),
    prompt,
    ...(request.tools.length > 0 && {
      tools: request.tools.map(toolOf),
      toolChoice: typeof toolChoice === 'string' ? { type: toolChoice } : { type: 'tool', toolName: toolChoice.name },
    }),
    ...(output && { responseFormat: { type: 'json', name: 'answer', schema: output } }),
  };
}

/** A request that is refused for its old reasoning or its JSON mode, which costs nothing, is sent again without. */
async function open(model: SdkModel, asked: WireRequest, fieldsOf: SdkFields, abortSignal: AbortSignal) {
  const languageModel = model.languageModel as unknown as LanguageModelV4;
  let origin = sdkOriginOf({ provider: languageModel.provider, name: model.name });
  for (let request = asked; ; ) {
    try {
      const options = { ...callOptions(model, request, fieldsOf, origin), abortSignal };
      if (request.streaming) return (await languageModel.doStream(options)).stream;
      const { content, finishReason, usage } = await languageModel.doGenerate(options);
      return [...content, { type: 'finish', finishReason, usage } as const];
    } catch (thrown) {
      const error = faultOf(thrown, 'adapter_error');
      const isStale =
        error.code === 'bad_request' &&
        STALE_REASONING.some(({ says }) => says.every((words) => words.test(error.message)));
      if (origin && isStale) origin = '';
      else if (request.output && mayRefuseJsonMode(error)) request = { ...request, output: undefined };
      else throw error;
    }
  }
}

/** Throws a `ModelError`. */
export async function* sendToSdk(
  model: SdkModel,
  request: WireRequest,
  fieldsOf: SdkFields,
  signal: AbortSignal,
): AsyncGenerator<SdkPart> {
  const parts = await open(model, request, fieldsOf, signal);
  let reported: ModelError | undefined;
  try {
    for await (const part of parts) {
      if (part.type !== 'error') yield part.type === 'raw' || /file|source/.test(part.type) ? { type: 'ping' } : part;
      else {
        reported = faultOf(part.error, 'server_error');
        break;
      }
    }
  } catch (thrown) {
    reported = faultOf(thrown, 'stream_cut');
  }
  // The provider had begun its reply, so the call is billed whatever the error.
  if (reported) throw Object.assign(reported, { billed: true });
}
