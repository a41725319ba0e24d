// The checks of a model and its server. Those that an earlier failure rules out are left unreported.
import type { EngineOptions } from '../../core/engine.js';
import { describeError, messageOf } from '../../core/errors.js';
import type { Metered, Model, ModelOptions } from '../../core/model.js';
import { serverOf } from '../../models/complaint.js';
import { resolveModel, secretsOf } from '../../models/config.js';
import { discover } from '../../models/discovery.js';
import { ModelError } from '../../models/errors.js';
import { type Price, priceOf } from '../../models/pricing.js';
import { failed, ok, type Report, skipped, type Verdict, warning } from './finding.js';
import { nearNames } from './names.js';
import { type Answer, adviceFor, isAboutForm, probeFor } from './probe.js';
import { checkTools } from './tools.js';

const PLAIN = { messages: [{ role: 'user', content: 'Count from one to ten, in words.' }], tools: [] } as const;

/** The model, or the finding that it has no key. Any other fault is wrong usage, as it is for a run. */
export function tryResolve(options: ModelOptions): Model | Verdict {
  try {
    return resolveModel(options);
  } catch (error) {
    if (describeError(error).code !== 'missing_api_key') throw error;
    return failed(messageOf(error));
  }
}

export async function checkModel(model: Model, engine: EngineOptions, seconds: number, report: Report): Promise<void> {
  const probe = probeFor(model, seconds);
  const first = await probe({ ...PLAIN, streaming: true });
  const blamesStream = first instanceof ModelError && isAboutForm(first) && first.code !== 'model_not_found';
  const answer = blamesStream ? await probe({ ...PLAIN, streaming: false }) : first;
  if (answer instanceof ModelError) return reportRefusal(model, answer, seconds, report);

  report('server', answers(model));
  report(
    'key',
    ok(secretsOf(model).length > 0 ? 'One was sent, and not refused.' : 'None was sent, and none is needed.'),
  );
  const silent = warning(
    `${model.name} gave an empty reply.`,
    'Check that it is a chat model, with its chat template.',
  );
  report('model', answer.text || answer.reasoning ? ok(`${model.name} replies.`) : silent);
  report('streaming', streamingVerdict(first));
  report('tools', await checkTools(probe, answer === first));
  report('usage', usageVerdict(answer.usage));
  let price: Price | undefined;
  try {
    price = await priceOf(model, engine.pricingMap);
    report('price', priceVerdict(model, price));
  } catch (error) {
    report('price', failed(messageOf(error)));
  }
  // Last, since Ollama knows the window only once a request has loaded the model.
  report('window', await windowVerdict(model, price));
}

const answers = (model: Model) => ok(`${serverOf(model)} answers (API: ${model.api}).`);

async function reportRefusal(model: Model, error: ModelError, seconds: number, report: Report): Promise<void> {
  const { code, message } = error;
  if (code === 'auth_failed' || code === 'credit_exhausted') {
    report('server', answers(model));
    report('key', failed(message));
  } else if (code === 'model_not_found') {
    report('server', answers(model));
    const names = await nearNames(model, AbortSignal.timeout(seconds * 1000));
    const fix = names.length > 0 ? `The nearest names that it lists: ${names.join(', ')}.` : undefined;
    report('model', failed(message, fix));
  } else report('server', failed(message, adviceFor(error)));
}

function streamingVerdict(streamed: Answer | ModelError): Verdict {
  if (streamed instanceof ModelError)
    return failed(
      `A whole reply came, but a streamed one did not: ${streamed.message}`,
      'rookery run always streams: turn streaming on at the server and any gateway, or try another --api. A program can pass streaming: false to runResponse.',
    );
  if (!streamed.text && !streamed.reasoning) return skipped('An empty reply does not show it.');
  if (streamed.pieces > 1) return ok(`The reply came in ${streamed.pieces} pieces.`);
  return warning(
    'The reply did not come in pieces, so text may show only once it is whole.',
    'Check that the server, and any gateway before it, streams.',
  );
}

function usageVerdict(usage: Metered | undefined): Verdict {
  if (usage?.inputTokens && usage.outputTokens)
    return ok(`The server counted ${usage.inputTokens} tokens in and ${usage.outputTokens} out.`);
  return warning(
    'The server did not report both token counts, so costs and budgets rest on estimates.',
    'Turn on usage reporting at the server, or leave a margin in budgets.',
  );
}

function priceVerdict({ name }: Model, price: Price | undefined): Verdict {
  if (!price)
    return warning(
      `No price is known for ${name}, so --budget is refused.`,
      'Use --budget-tokens, or give a price in pricingMap in the config file.',
    );
  // The rate for a small request, without any fee for the request itself. A large one may be in a dearer tier.
  const cost = (inputTokens: number, outputTokens: number) =>
    price.cost({ inputTokens, outputTokens, cachedInputTokens: 0 });
  const perMillion = (thousand: number) => `$${Number(((thousand - cost(0, 0)) * 1000).toPrecision(6))}`;
  return ok(`${perMillion(cost(1000, 0))} in and ${perMillion(cost(0, 1000))} out, per million tokens.`);
}

async function windowVerdict(model: Model, price: Price | undefined): Promise<Verdict> {
  const found = (tokens: number, source: string) => ok(`${tokens.toLocaleString('en-US')} tokens, ${source}.`);
  if (model.contextWindow) return found(model.contextWindow, 'from the config file');
  const { contextWindow, server = 'the server' } = (await discover(model)) ?? {};
  if (contextWindow) return found(contextWindow, `as ${server} reports`);
  if (price?.contextWindow) return found(price.contextWindow, 'as published');
  return warning(
    'The context window is not known, so a conversation is summarised only once it has overflowed.',
    'Set model.contextWindow in the config file.',
  );
}
