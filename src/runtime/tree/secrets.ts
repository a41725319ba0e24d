import type { EngineOptions } from '../../core/engine.js';
import { longestFirst, redactData } from '../../core/secrets.js';
import type { ToolOutcome } from '../../core/steps.js';
import { parseJson, redact } from '../../core/text.js';
import { environmentSecrets, secretsOf } from '../../models/config.js';

/** Local servers take words such as `lm-studio` for a key, and a result may hold those for good reason. */
const PLACEHOLDER = /^[a-z_-]{0,15}$/i;

/** The keys of a tree's models and of the environment. A tool's result could take any of them to another's server. */
export class TreeSecrets {
  values: readonly string[] = [];
  readonly #seen = new WeakSet<object>();

  constructor() {
    this.#add(environmentSecrets());
  }

  /** Takes in an engine's keys, and those of the sub-agents that it has yet to start. */
  learn({ model, subAgents }: Pick<EngineOptions, 'model' | 'subAgents'>): void {
    if (typeof model === 'object' && this.#isNew(model)) this.#add(secretsOf(model));
    if (subAgents && this.#isNew(subAgents)) for (const agent of Object.values(subAgents)) this.learn(agent);
  }

  hideIn(outcome: ToolOutcome): ToolOutcome {
    const content = redact(outcome.content, this.values);
    if (content === outcome.content && !outcome.error) return outcome;
    const error = outcome.error && redactData(outcome.error, this.values);
    return { ...outcome, content, error, json: outcome.json && parseJson(content) !== undefined ? true : undefined };
  }

  #isNew(source: object): boolean {
    if (this.#seen.has(source)) return false;
    this.#seen.add(source);
    return true;
  }

  #add(secrets: string[]): void {
    const keys = secrets.map((secret) => secret.trim()).filter((secret) => !PLACEHOLDER.test(secret));
    if (keys.length > 0) this.values = longestFirst([...this.values, ...keys]);
  }
}
