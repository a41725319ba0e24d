// What the conversations of one runtime share.
import { refuse } from '../core/check.js';
import type { TaskServices } from '../task/services.js';
import type { Desk } from './desk.js';
import type { Source } from './reading.js';
import type { Watch } from './watch.js';

export interface Office {
  services: TaskServices & { closing: boolean };
  watch: Watch;
  /** The agents of this runtime that hold conversations, each with its description. */
  agents: Map<string, string | undefined>;
  /** A drain waits for these, once its work has been handed on, before it closes the ledger. */
  lingering: (() => Promise<void>)[];
  deskOf(agent: string): Desk | undefined;
  warnIfUnserved(agent: string): Promise<void>;
}

/** By runtime. The server is given only that, and needs more of conversations than users do. */
export const offices = new WeakMap<object, Office>();

export function officeOf(runtime: object): Office {
  return offices.get(runtime) ?? refuse('runtime must be what createRuntime resolved with.');
}

export function sourceOf(office: Office, agent: string, name: string, owner: string | undefined): Source {
  const { services, watch } = office;
  const isServedHere = office.deskOf(agent) !== undefined;
  return { ledger: services.ledger, watch, runId: `${agent}:${name}`, agent, owner, isServedHere };
}
