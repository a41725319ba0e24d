import type { Json } from '../core/messages.js';
import type { Model, ModelRequest } from '../core/model.js';
import type { Draft } from './draft.js';
import type { Dialect } from './providers/dialects.js';

/** A request with what only Rookery's own encoders need to know of it. */
export interface WireRequest extends ModelRequest {
  /** The model has already replied in this task, so a forced `tool_choice` has done its work. */
  followsReply?: boolean;
  /**
   * The output limit comes from the budget and not the user, so it may be dropped if the server has a lower limit of
   * its own.
   */
  limitIsBudgets?: boolean;
  /** The answer's schema, in the form that strict JSON modes take. */
  output?: Record<string, unknown>;
}

/** Reads one reply into a draft. An error that the provider reports in it is returned, in the provider's form. */
export interface Decoder<Event = never, Whole = never> {
  event(event: Event): unknown;
  /** Reads a reply that came as one JSON body. */
  body(body: Whole): unknown;
  /** What must go back to the provider with the reply, if anything. */
  providerData(): Record<string, Json> | undefined;
}

export interface Address {
  url: URL;
  /** By their names in lower case. */
  headers: Record<string, string>;
}

/** One model API. */
export interface Protocol {
  /** What follows an SDK's base URL. */
  path: string;
  address(model: Model, path: string): Promise<Address>;
  encode(model: Model, request: WireRequest, dialect: Dialect): string;
  decoder(draft: Draft): Decoder;
}
