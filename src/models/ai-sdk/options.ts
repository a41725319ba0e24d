// Recognises and checks an AI SDK model among an engine's options.
import * as check from '../../core/check.js';
import type { LanguageModel, LanguageModelOptions } from '../../core/model.js';

/** With its name filled in. */
export type SdkModel = LanguageModelOptions & { name: string };

const isBare = (value: object): value is LanguageModel => 'specificationVersion' in value;

export function isSdkModel(value: unknown): value is LanguageModel | LanguageModelOptions {
  return check.isRecord(value) && (isBare(value) || 'languageModel' in value);
}

const checkLanguageModel: check.Check = (value, path) => {
  check.record(value, path);
  const { specificationVersion: version, provider, modelId, doStream, doGenerate } = value as LanguageModel;
  if (typeof doStream !== 'function' || typeof doGenerate !== 'function')
    check.refuse(`${path} must be a language model, as in anthropic('claude-sonnet-5'). This one has no doStream.`);
  if (version !== 'v3' && version !== 'v4')
    check.refuse(
      `${path} follows the AI SDK's specification ${version}, and Rookery needs v3 or v4. Upgrade its provider package.`,
    );
  check.string(provider, `${path}.provider`);
  check.name(modelId, `${path}.modelId`);
};

const number = check.is('a number', Number.isFinite);

const checkOptions = check.shape(
  {
    languageModel: checkLanguageModel,
    name: check.name,
    maxOutputTokens: check.integer(1),
    contextWindow: check.integer(1),
    params: check.shape({
      temperature: number,
      topP: number,
      topK: number,
      presencePenalty: number,
      frequencyPenalty: number,
      seed: number,
      stopSequences: check.listOf(check.string),
      reasoning: check.string,
      headers: check.mapOf(check.string),
      providerOptions: check.mapOf(check.record),
    }),
  } satisfies check.Checks<LanguageModelOptions>,
  ['languageModel'],
);

export const checkSdkModel: check.Check = (value, path) =>
  (isBare(value as object) ? checkLanguageModel : checkOptions)(value, path);

export function resolveSdkModel(given: LanguageModel | LanguageModelOptions): SdkModel {
  const options = isBare(given) ? { languageModel: given } : given;
  return { ...options, name: options.name ?? options.languageModel.modelId };
}

/** Marks provider data with the model that it came from. */
export function sdkOriginOf({ provider, name }: { provider: string; name: string }): string {
  return `ai-sdk:${provider}:${name}`;
}
