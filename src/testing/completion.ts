// Turns a scripted reply into what a Chat Completions server would say.
import { CHARACTERS_PER_TOKEN, countInputTokens } from './request.js';
import type { ScriptedReply, ScriptedRequest } from './types.js';

/** A response body in the parts that pacing and faults treat differently. */
export interface Body {
  contentType: string;
  opening: string;
  pieces: (string | Uint8Array)[];
  afterPieces: string;
  /** What a cut or a stall withholds. */
  ending: string;
  ping: string;
}

function piecesOf(text: string | string[] = []): string[] {
  return typeof text === 'string' ? (text.match(/\s*\S+\s*|\s+/g) ?? []) : text;
}

/** The reply, cut to the request's output limit. `serial` numbers the request, so that no two calls share an id. */
function complete(reply: ScriptedReply, request: ScriptedRequest, serial: number) {
  const limit = Number(request.body.max_completion_tokens ?? request.body.max_tokens ?? Infinity);
  const room = limit * CHARACTERS_PER_TOKEN;
  let wanted = 0;
  const fit = (piece: string) => {
    const kept = piece.slice(0, Math.max(0, room - wanted));
    wanted += piece.length;
    return kept;
  };
  const fitAll = (text?: string | string[]) => piecesOf(text).map(fit).filter(Boolean);

  const reasoning = fitAll(reply.reasoning);
  const text = fitAll(reply.text);
  const refusal = fit(reply.refusal ?? '');
  const calls = (reply.toolCalls ?? []).flatMap(({ name, args = {}, id }, index) => {
    const named = fit(name) === name;
    const written = fit(typeof args === 'string' ? args : JSON.stringify(args));
    return named
      ? [{ id: id ?? `call_${serial}_${index}`, type: 'function', function: { name, arguments: written } }]
      : [];
  });

  const outputTokens = reply.usage?.outputTokens ?? Math.ceil(wanted / CHARACTERS_PER_TOKEN);
  const tooLong = wanted > room || outputTokens > limit;
  const finishReason = tooLong ? 'length' : (reply.finishReason ?? (calls.length > 0 ? 'tool_calls' : 'stop'));
  const inputTokens = reply.usage?.inputTokens ?? countInputTokens(request);
  const usage = {
    prompt_tokens: inputTokens,
    completion_tokens: Math.min(outputTokens, limit),
    total_tokens: inputTokens + Math.min(outputTokens, limit),
    prompt_tokens_details: { cached_tokens: reply.usage?.cachedInputTokens ?? 0 },
  };
  return { reasoning, text, refusal, calls, finishReason, usage: reply.usage === null ? undefined : usage };
}

function envelope(object: string, request: ScriptedRequest, serial: number) {
  return { id: `chatcmpl-${serial}`, object, created: Math.floor(Date.now() / 1000), model: request.body.model };
}

export function streamedBody(reply: ScriptedReply, request: ScriptedRequest, serial: number): Body {
  const { reasoning, text, refusal, calls, finishReason, usage } = complete(reply, request, serial);
  const head = `data: ${JSON.stringify(envelope('chat.completion.chunk', request, serial)).slice(0, -1)},"choices":`;
  const chunk = (delta: object, finish = 'null') =>
    `${head}[{"index":0,"delta":${JSON.stringify(delta)},"finish_reason":${finish}}]}\n\n`;
  const callChunks = calls.map(
    ({ function: { name, arguments: written }, ...call }, index) =>
      chunk({ tool_calls: [{ index, ...call, function: { name, arguments: '' } }] }) +
      chunk({ tool_calls: [{ index, function: { arguments: written } }] }),
  );
  const asked = (request.body.stream_options as { include_usage?: boolean } | undefined)?.include_usage;
  const usageChunk = usage && asked ? `${head}[],"usage":${JSON.stringify(usage)}}\n\n` : '';
  return {
    contentType: 'text/event-stream',
    opening:
      chunk({ role: 'assistant', content: '' }) +
      reasoning.map((piece) => chunk({ reasoning_content: piece })).join(''),
    pieces: text.map((content) => chunk({ content })),
    afterPieces: (refusal && chunk({ refusal })) + callChunks.join(''),
    ending: `${chunk({}, JSON.stringify(finishReason))}${usageChunk}data: [DONE]\n\n`,
    ping: chunk({ content: '' }),
  };
}

export function wholeBody(reply: ScriptedReply, request: ScriptedRequest, serial: number): Body {
  const { reasoning, text, refusal, calls, finishReason, usage } = complete(reply, request, serial);
  const message = {
    role: 'assistant',
    content: text.join('') || null,
    reasoning_content: reasoning.join('') || undefined,
    refusal: refusal || null,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
  const choices = [{ index: 0, message, finish_reason: finishReason }];
  const json = JSON.stringify({ ...envelope('chat.completion', request, serial), choices, usage });
  return {
    contentType: 'application/json',
    opening: '{',
    // Nothing to send, but the reply takes as long as its stream would.
    pieces: text.map(() => ''),
    afterPieces: '',
    ending: json.slice(1),
    ping: ' ',
  };
}

export function rawBody(pieces: Body['pieces']): Body {
  const contentType = Buffer.from(pieces[0] ?? '')[0] === '{'.charCodeAt(0) ? 'application/json' : 'text/event-stream';
  return { contentType, opening: '', pieces, afterPieces: '', ending: '', ping: 'data: {}\n\n' };
}
