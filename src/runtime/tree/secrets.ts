import type { EngineOptions } from '../../core/engine.js';
import { longestFirst, redactData } from '../../core/secrets.js';
import type { ToolOutcome } from '../../core/steps.js';
import { parseJson, redact } from '../../core/text.js';
import { ownOptionsOf } from '../../models/backend.js';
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

  /** Collects an engine's keys, and those of the agents that it has yet to start or hand over to. */
  learn({ model, fallback = [], subAgents, handoffs }: EngineOptions): void {
    for (const given of [model, ...fallback]) {
      if (typeof given !== 'object' || !this.#isNew(given)) continue;
      const headers = 'languageModel' in given ? (given.params?.headers as Record<string, string>) : undefined;
      this.#add(secretsOf(ownOptionsOf(given) ?? { headers }));
    }
    for (const agents of [subAgents, handoffs])
      if (agents && this.#isNew(agents)) for (const agent of Object.values(agents)) this.learn(agent);
  }

  hideIn(given: ToolOutcome): ToolOutcome {
    const hidesValue = given.value !== undefined && redact(given.value, this.values) !== given.value;
    const outcome = hidesValue ? { ...given, value: undefined } : given;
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
