import type { Fault } from '../models/errors.js';
import type { Terms } from '../task/bill.js';
import type { Tries } from '../task/outage.js';
import type { TracedRequest } from '../tracing/types.js';
import type { Asked } from './asked.js';
import type { Reading } from './reading.js';
import type { StepContext, StepOptions } from './types.js';

/** A step that the item's code has asked for. */
export interface Plan extends StepOptions {
  label: string;
  /** Makes it a model step. */
  terms?: Terms;
  /** An instrumented request's content, by which it is known instead of by its label. */
  request?: string;
  /** What its span says of an instrumented request. */
  traced?: TracedRequest;
  /** What is new in that request. Called once it has been sent, when the keys to hide are known. */
  asked?(): Asked;
  /** Which branch of a `Promise.all` is asking. */
  branch?: string;
  /** For a request that Rookery can send again. */
  resend?: {
    tries: Tries;
    /** Resolves if the caller gives the request up. */
    abandoned: Promise<void>;
    /** Called when a try has met an outage that is to be waited out. */
    after(fault: Fault): void;
  };
  /** An earlier try may have taken effect, so no record of this one may say that the step never started. */
  mayHaveActed?: true;
  /** The step only waits, so it has no time limit, and is left open if the item is suspended. */
  waits?: true;
  /** `limit` is an output limit that a budget needs the request to carry, and `n` the step's number. */
  perform(context: StepContext, limit?: number, n?: number): Promise<Performed>;
}

export interface Performed {
  value: unknown;
  /** For a model step, what the value says of the call. */
  reading?: Reading;
  /** A stream that its reader left early. */
  partial?: true;
}

/** The code of the error that ends a step before it has had any effect. */
export const NOT_STARTED = 'not_started';
