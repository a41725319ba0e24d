// Reads a successful response, stream or JSON, and decides whether the reply in it is whole.
import { createParser } from 'eventsource-parser';
import { isRecord } from '../core/check.js';
import type { Model, Reply, ReplyListener } from '../core/model.js';
import { parseJson } from '../core/text.js';
import { baseURLAdvice, providerError, serverOf } from './complaint.js';
import { Draft, isWholeObject, MAX_REPLY_CHARACTERS, tooLarge } from './draft.js';
import { ModelError } from './errors.js';
import type { Protocol } from './protocol.js';
import type { BodyReader } from './transport.js';
import { originOf } from './wire.js';

/** An event's envelope is some hundred characters, so this is room for more than a million tokens. */
const MAX_STREAM_CHARACTERS = 512 * 1024 * 1024;

const KEEP_ALIVE = new Set<unknown>(['ping', 'keepalive', 'keep-alive', 'heartbeat']);
/** Text that does not parse is harmless, unless it looks like what is left of an event. */
const LOST_JSON = /[{}"]/;
/** An event's data that has run into its name, or into a comment. The parser would drop it silently. */
const SWALLOWED_DATA = /(?:^|[\r\n])(?:event:[^\r\n]{0,100}|:[^\r\n]{0,100}data: ?|: ?)\{/;
/** Text with none of these, as most of a Chat Completions stream, is spared that search. */
const MAY_SWALLOW = ['event:', '\n:', '\r:'];
const LINE_HEAD_CHARACTERS = 120;

export function replyReader(
  model: Model,
  protocol: Protocol,
  listener: ReplyListener,
  signal: AbortSignal,
): BodyReader<Reply> {
  const draft = new Draft(listener);
  const decoder = protocol.decoder(draft);
  // Servers mislabel their bodies and ignore `stream`, so the first character tells which form this is.
  let form: 'events' | 'json' | undefined;
  let json = '';
  /** The start of the line that is still arriving. */
  let lineHead = '';
  let received = 0;
  let ended = false;

  const failure = (code: 'stream_cut' | 'bad_request', what: string) =>
    new ModelError(code, `${serverOf(model)} ${what}.`);
  const cut = () => failure('stream_cut', 'ended its reply before it was complete');
  const garbled = () => failure('stream_cut', 'sent a reply that cannot be read');

  const parser = createParser({
    maxBufferSize: MAX_REPLY_CHARACTERS,
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') throw tooLarge();
      if (!draft.closed && LOST_JSON.test(error.line ?? '')) unreadable();
    },
    onComment: () => listener.alive(),
    onEvent({ event, data }) {
      if (draft.closed || signal.aborted) return;
      if (data.startsWith('[DONE]')) return close();
      const payload = parseJson(data);
      const error = (isRecord(payload) && decoder.event(payload as never)) || (event === 'error' && (payload ?? data));
      if (error) throw providerError(model, error);
      if (payload === undefined && LOST_JSON.test(data)) unreadable();
      else if (KEEP_ALIVE.has(isRecord(payload) ? (payload.type ?? event) : (event ?? data))) listener.alive();
    },
  });

  /** A part of the reply is lost, unless this is only the end of the stream, cut off after the reply was whole. */
  function unreadable(): void {
    if (!(ended && draft.whole)) throw ended ? cut() : garbled();
  }

  /** `[DONE]` belongs to Chat Completions. A gateway may add it to another API's stream even after a cut. */
  function close(): void {
    if (!draft.whole && model.api !== 'chat') return;
    // Some chat servers give no finish reason, and then only a call's own text shows that it is whole.
    if (!draft.whole && !draft.reply.toolCalls.every((call) => isWholeObject(call.arguments))) throw cut();
    draft.close();
  }

  function read(text: string): boolean {
    if (!form) {
      text = text.trimStart();
      if (text.startsWith('<')) throw failure('bad_request', `answered with a web page: ${baseURLAdvice(model)}`);
      if (text) form = /^[[{]/.test(text) ? 'json' : 'events';
    }
    received += text.length;
    if (received > (form === 'json' ? MAX_REPLY_CHARACTERS : MAX_STREAM_CHARACTERS)) throw tooLarge();
    if (form === 'json') json += text;
    else feed(text);
    return draft.closed;
  }

  function feed(text: string): void {
    const lines = lineHead + text;
    const isSuspect = lines.startsWith(':') || MAY_SWALLOW.some((start) => lines.includes(start));
    const swallowed = isSuspect ? lines.search(SWALLOWED_DATA) : -1;
    parser.feed(swallowed < 0 ? text : lines.slice(lineHead.length, swallowed + 1));
    if (swallowed >= 0 && !draft.closed) throw garbled();
    const start = lines.endsWith('\n') ? lines.length : Math.max(lines.lastIndexOf('\n'), lines.lastIndexOf('\r')) + 1;
    lineHead = lines.slice(start, start + LINE_HEAD_CHARACTERS);
  }

  function end(dropped: boolean): Reply {
    ended = true;
    if (form === 'json') {
      const body = parseJson(json);
      const error = isRecord(body) ? decoder.body(body as never) : body;
      if (error) throw providerError(model, error);
    } else if (!draft.closed && !dropped) parser.feed('\n\n');
    if (!draft.whole) throw cut();
    const data = decoder.providerData();
    if (data) draft.attach({ origin: originOf(model), ...data });
    return draft.end();
  }

  /** An error that is not a `ModelError` is a decoder's, on JSON of the wrong shape. */
  function guarded<Input, Output>(step: (input: Input) => Output): (input: Input) => Output {
    return (input) => {
      try {
        return step(input);
      } catch (thrown) {
        throw thrown instanceof ModelError ? thrown : Object.assign(garbled(), { cause: thrown });
      }
    };
  }

  return { read: guarded(read), end: guarded(end) };
}
