// All that can be settled and refused before a batch's first request.
import { stat } from 'node:fs/promises';
import { isRecord, refuse } from '../../core/check.js';
import type { EngineAgent } from '../../core/engine.js';
import { RookeryError } from '../../core/errors.js';
import { conclusionOf } from '../../core/result.js';
import type { Budget, StoredBudget } from '../../core/usage.js';
import { fingerprint } from '../../items/fingerprint.js';
import { isKept } from '../../items/open.js';
import { Tally } from '../../items/progress.js';
import type { Rerun } from '../../items/types.js';
import { factsOf, modelNameOf } from '../../models/backend.js';
import { priceOf } from '../../models/pricing.js';
import { settingsFor } from '../../runtime/options/settings.js';
import { jsonSchemaOf } from '../../tools/schema.js';
import { DEFAULT_BUDGET_USD, withModel } from '../run/options.js';
import { cellsOf, type Entry, fill } from './input.js';
import type { BatchFlags } from './record.js';

/** Which rows this command is about. These are not recorded. */
export interface Choice {
  redo?: Rerun[];
  only?: string[];
  sample?: number;
}

/** A flag outranks the config file, whose budget is the whole batch's. */
export function agentFor(flags: BatchFlags, { id: _, budget: __, ...config }: EngineAgent & { id?: string }) {
  const { prompt: template, schema = config.output, maxRounds = config.maxRounds } = flags;
  if (template === undefined && !config.prompt) refuse("Give a prompt, as in --prompt 'Classify: {{text}}'.");
  const agent: EngineAgent = {
    ...withModel(flags, config),
    prompt: template === undefined ? config.prompt : (row) => fill(template, row),
    output: schema,
    maxRounds,
  };
  return agent;
}

export function fieldsOf({ output }: EngineAgent): string[] {
  const properties = output && jsonSchemaOf(output).properties;
  return isRecord(properties) ? Object.keys(properties) : [];
}

/**
 * Returns undefined to keep the ledger's budget. A limit that no flag names is kept, but any flag replaces the default
 * budget.
 */
export async function budgetFor(
  { budget: usd, budgetTokens: tokens }: BatchFlags,
  agent: EngineAgent,
  configured: Budget | undefined,
  known: { budget?: StoredBudget } | undefined,
): Promise<StoredBudget | undefined> {
  const kept: Budget | undefined = known ? (known.budget?.isDefault ? undefined : known.budget) : configured;
  const budget = { usd: usd === 'none' ? undefined : (usd ?? kept?.usd), tokens: tokens ?? kept?.tokens };
  const settings = settingsFor(agent);
  const name = modelNameOf(settings);
  if (budget.usd !== undefined && !(await priceOf(factsOf(settings), settings.pricingMap))) {
    const message = `The price of ${name} is unknown: add it to a config file's pricingMap, or use --budget-tokens.`;
    throw new RookeryError('price_unknown', message);
  }
  if ((usd ?? tokens) !== undefined) return budget;
  return known ? undefined : (configured ?? { usd: DEFAULT_BUDGET_USD, isDefault: true });
}

export async function checkInput(path: string): Promise<void> {
  const found = await stat(path).catch(() => refuse(`There is no file ${path}.`));
  if (!found.isFile()) refuse(`${path} is not a file. A batch reads its input more than once, so save it first.`);
}

export async function* chosen(entries: AsyncIterable<Entry>, { only, sample = Infinity }: Choice) {
  const keys = only && new Set(only);
  let left = sample;
  for await (const entry of entries) {
    if (keys && !keys.has(entry.key)) continue;
    yield entry;
    if (--left === 0) return;
  }
}

/** Whether a row's stored result is kept. One that failed is run again if its cells have been corrected. */
export async function stands({ key, row, stored }: Entry, { redo }: Choice): Promise<boolean> {
  if (!stored || !isKept(stored, redo)) return false;
  if (stored.fingerprint === (await fingerprint(row, true))) return true;
  if (stored.status !== 'completed') return false;
  throw new RookeryError(
    'task_changed',
    `The row with the key ${key} has changed since it got its answer. Restore it, or choose another --id. With no --key, a row's key is its position.`,
  );
}

/** Reads the whole input once. The tally starts with the chosen rows whose stored results are kept. */
export async function survey(entries: AsyncIterable<Entry>, name: string, choice: Choice) {
  const only = choice.only && new Set(choice.only);
  const numbers = new Map<string, number>();
  const columns = new Set<string>();
  const tally = new Tally();
  const counts = { chosen: 0, toRun: 0, unstarted: 0 };
  for await (const entry of entries) {
    const { key, row, stored } = entry;
    const number = numbers.size + 1;
    if (numbers.has(key))
      throw new RookeryError('duplicate_key', `Rows ${numbers.get(key)} and ${number} have the same key, ${key}.`);
    numbers.set(key, number);
    for (const column of Object.keys(cellsOf(row))) columns.add(column);
    const isStanding = await stands(entry, choice);
    if ((only && !only.has(key)) || counts.chosen === choice.sample) {
      if (!isStanding) counts.unstarted++;
      continue;
    }
    counts.chosen++;
    if (stored && isStanding)
      tally.add({ ...conclusionOf({ status: stored.status }, stored.degraded), usage: stored.usage }, true);
    else counts.toRun++;
  }
  if (numbers.size === 0) refuse(`${name} has no rows.`);
  for (const key of only ?? []) if (!numbers.has(key)) refuse(`--only names ${key}, but no row has that key.`);
  tally.expect(counts.chosen, counts.toRun);
  return { total: numbers.size, columns, tally, rest: counts.unstarted };
}
