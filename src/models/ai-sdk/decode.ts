// Gathers an AI SDK model's parts into a reply.
import type { LanguageModelV4FinishReason, LanguageModelV4Usage, SharedV4ProviderMetadata } from '@ai-sdk/provider';
import type { Json, ToolCall } from '../../core/messages.js';
import type { Metered, Reply, ReplyListener } from '../../core/model.js';
import { parseJson } from '../../core/text.js';
import { Draft } from '../draft.js';
import { ModelError } from '../errors.js';
import { stopKindOf } from '../providers/stop-reasons.js';
import { readUsage } from '../usage.js';
import type { Layout } from '../wire.js';
import type { SdkPart } from './send.js';

/** A part as it goes back to the provider, which reads its own metadata as options. */
interface Block {
  type: string;
  text?: string;
  providerOptions?: SharedV4ProviderMetadata;
  [field: string]: unknown;
}

/** The AI SDK's counts, with what only the provider's own form of them tells: a cost, a service tier, hidden reasoning. */
function usageOf({ inputTokens, outputTokens, raw }: LanguageModelV4Usage): Metered | undefined {
  const counted = readUsage({
    prompt_tokens: inputTokens?.total,
    completion_tokens: outputTokens?.total,
    prompt_tokens_details: { cached_tokens: inputTokens?.cacheRead, cache_write_tokens: inputTokens?.cacheWrite },
  });
  const own = readUsage(raw);
  // The raw usage is trusted only if it yields the same input count, which shows that Rookery knows its format.
  if (!counted || own?.inputTokens !== counted.inputTokens) return counted;
  return {
    ...own,
    ...counted,
    ...(own.outputTokens > counted.outputTokens && { outputTokens: own.outputTokens, unlisted: own.unlisted }),
    longCacheWriteTokens: own.longCacheWriteTokens,
    webSearches: own.webSearches,
    costUsd: own.costUsd,
    service: own.service,
  };
}

/** The provider's own stop reason, unless only the AI SDK's unified one shows that something went wrong. */
function stopReasonOf({ unified, raw }: LanguageModelV4FinishReason): string {
  return raw && (stopKindOf(raw) || !stopKindOf(unified) || unified === 'tool-calls') ? raw : unified;
}

function layoutOf(blocks: Block[]): Layout {
  return blocks.map((block) => {
    const { type, providerOptions, providerExecuted } = block;
    // What the provider's own tools did goes back as it came, like reasoning.
    if (type !== 'text' && (type !== 'tool-call' || providerExecuted)) return { reasoning: block as Json };
    return { slot: type === 'text' ? type : 'call', ...(providerOptions && { fields: { providerOptions } as never }) };
  });
}

export async function collectSdkReply(
  parts: AsyncIterable<SdkPart>,
  listener: ReplyListener,
  origin: string,
): Promise<Reply> {
  const draft = new Draft(listener);
  const blocks: Block[] = [];
  const open = new Map<string, Block>();
  /** The calls whose arguments are still arriving. */
  const arriving = new Map<string, ToolCall>();

  function add(block: Block, providerOptions: SharedV4ProviderMetadata | undefined): void {
    blocks.push(providerOptions ? { ...block, providerOptions: draft.keep(providerOptions) } : block);
  }

  function write(
    type: 'text' | 'reasoning',
    id: string,
    piece: string,
    metadata: SharedV4ProviderMetadata | undefined,
  ): void {
    const block = open.get(type + id) ?? { type, text: '' };
    if (!open.has(type + id)) blocks.push(block);
    open.set(type + id, block);
    draft[type](piece);
    // The message holds the text, after any guardrail has seen it.
    if (type === 'reasoning') block.text += piece;
    if (metadata) block.providerOptions = draft.keep(metadata);
  }

  /** What has been counted as it arrived is not counted again. */
  function addCall({ id, name, arguments: args }: ToolCall): void {
    const counted = arriving.get(id)?.arguments.length ?? 0;
    arriving.delete(id);
    draft.call(id, name, args.slice(counted)).arguments = args;
  }

  for await (const part of parts) {
    switch (part.type) {
      case 'text':
      case 'reasoning':
        write(part.type, `whole-${blocks.length}`, part.text, part.providerMetadata);
        break;
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end': {
        const type = part.type.startsWith('text') ? 'text' : 'reasoning';
        write(type, part.id, 'delta' in part ? part.delta : '', part.providerMetadata);
        if (part.type.endsWith('end')) open.delete(type + part.id);
        break;
      }
      case 'tool-input-start':
        if (!part.providerExecuted) arriving.set(part.id, { id: part.id, name: part.toolName, arguments: '' });
        break;
      case 'tool-input-delta': {
        const piece = draft.progress(part.delta);
        const call = arriving.get(part.id);
        if (call) call.arguments += piece;
        break;
      }
      case 'tool-call': {
        const { type, toolCallId, toolName, input, providerExecuted } = part;
        const own = providerExecuted && { toolCallId, toolName, input: parseJson(input) ?? {}, providerExecuted };
        add(own ? draft.keep({ type, ...own }) : { type }, part.providerMetadata);
        if (!own) addCall({ id: toolCallId, name: toolName, arguments: input });
        break;
      }
      case 'tool-result': {
        const { type, toolCallId, toolName, result, isError, preliminary } = part;
        const output = { type: isError ? 'error-json' : typeof result === 'string' ? 'text' : 'json', value: result };
        if (!preliminary) add(draft.keep({ type, toolCallId, toolName, output }), part.providerMetadata);
        break;
      }
      case 'custom':
        add({ type: part.type, kind: part.kind }, part.providerMetadata);
        break;
      case 'tool-approval-request':
        throw new ModelError(
          'adapter_error',
          'The provider asks for approval of a tool that it runs itself, which Rookery cannot give. Connect that server with runtime.mcp instead.',
        );
      case 'finish':
        draft.meter(usageOf(part.usage));
        // Providers end with a finish even when the server's stream has broken off, and then give no reason of their own.
        if (part.finishReason.raw || !/other|error|interrupted/.test(part.finishReason.unified))
          draft.finish(stopReasonOf(part.finishReason));
        break;
      case 'ping':
        listener.alive();
    }
  }
  if (!draft.whole) throw new ModelError('stream_cut', 'The model ended its reply before it was complete.');
  // The model is to be told of a call that the output limit cut off.
  if (stopKindOf(draft.reply.stopReason) === 'length') for (const call of arriving.values()) addCall(call);
  const layout = layoutOf(blocks);
  if (layout.some((entry) => 'reasoning' in entry || entry.fields)) draft.attach({ origin, layout: layout as Json });
  return draft.end();
}
