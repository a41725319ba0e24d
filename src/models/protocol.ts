import type { Json } from '../core/messages.js';
import type { Model, ModelRequest } from '../core/model.js';
import type { Draft } from './draft.js';

/** How one server departs from the usual form of its API. Each encoder reads the flags that concern it. */
export interface Dialect {
  noStreamOptions?: boolean;
  maxCompletionTokens?: boolean;
  /** Whether assistant messages carry `reasoning_content`. Left out, they do once the model has sent some. */
  reasoningContent?: boolean;
  mistral?: boolean;
  /** Every first call of a reply needs a thought signature. */
  signedCalls?: boolean;
  noEncryptedReasoning?: boolean;
  /** The server finds this conversation's signed reasoning invalid. That says nothing of other conversations. */
  staleReasoning?: boolean;
}

/** A rejection that matches all of `says` is sent again with `change` made. */
interface Remedy {
  says: RegExp[];
  change: Dialect;
}

/** Reads one reply into a draft. An error that the provider reports in it is returned, in the provider's form. */
export interface Decoder<Event = never, Whole = never> {
  event(event: Event): unknown;
  /** Reads a reply that came as one JSON body. */
  body(body: Whole): unknown;
  /** What must go back to the provider with the reply, if anything. */
  providerData(): Record<string, Json> | undefined;
}

/** One model API. */
export interface Protocol {
  /** The URL and the headers, as the provider's SDK makes them. */
  address(model: Model): Promise<{ url: string; req: { headers: Headers } }>;
  /** What the model's name and server give away before any request. */
  dialectOf?(model: Model): Dialect;
  remedies: Remedy[];
  encode(model: Model, request: ModelRequest, dialect: Dialect): string;
  decoder(draft: Draft): Decoder;
}

/** How servers say that they do not know a field, as opposed to disliking its value. */
export const UNKNOWN_FIELD =
  /unsupported|not supported|unrecogni[sz]ed|unknown|extra.(input|field|forbidden)|not permitted/i;
