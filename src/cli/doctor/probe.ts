// One small model request, tried once.
import type { Model, Reply } from '../../core/model.js';
import { serverOf } from '../../models/complaint.js';
import { ModelError } from '../../models/errors.js';
import type { WireRequest } from '../../models/protocol.js';
import { requestReply } from '../../models/request.js';

/** Enough for a short call after some reasoning. */
export const OUTPUT_TOKENS = 512;

export interface Answer extends Reply {
  /** How many pieces the reply came in. */
  pieces: number;
}

export type Probe = (request: WireRequest) => Promise<Answer | ModelError>;

export function probeFor(model: Model, seconds: number): Probe {
  return async (request) => {
    let pieces = 0;
    const count = () => void pieces++;
    const ignore = () => {};
    const listener = {
      text: count,
      reasoning: count,
      progress: count,
      alive: ignore,
      metered: ignore,
      restart: ignore,
    };
    const signal = AbortSignal.timeout(seconds * 1000);
    try {
      const reply = await requestReply(model, { ...request, maxOutputTokens: OUTPUT_TOKENS }, listener, signal);
      return { ...reply, pieces };
    } catch (error) {
      if (error instanceof ModelError) return error;
      if (!signal.aborted) throw error;
      return new ModelError('stream_stalled', `${serverOf(model)} did not finish a reply within ${seconds} s.`);
    }
  };
}

const CHECK_ADDRESS = 'Check --base-url, and that --api names an API that the server speaks.';
const TRY_LATER = 'Try again in a while. If the server is yours, read its log.';

const ADVICE: Partial<Record<ModelError['code'], string>> = {
  stream_stalled: 'A local server may still be loading the model: try again, or raise --timeout.',
  rate_limited: "Try again in a while, or raise the account's rate limit.",
  server_error: TRY_LATER,
  retry_refused: TRY_LATER,
  reply_malformed: TRY_LATER,
  context_overflow: 'Give the model a larger context window.',
  bad_request: `${CHECK_ADDRESS} Check any model.params too.`,
  stream_cut: CHECK_ADDRESS,
  reply_too_large: CHECK_ADDRESS,
};

/** Returns undefined for the errors whose message says what to do. */
export const adviceFor = ({ code }: ModelError): string | undefined => ADVICE[code];

/** Whether the same request might work in another form, such as without tools or a stream. */
export const isAboutForm = ({ code }: ModelError): boolean =>
  ['bad_request', 'stream_cut', 'server_error', 'model_not_found'].includes(code);
