// What the model is shown of an MCP tool's result.
import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { parseJson } from '../core/text.js';
import { PDF } from '../models/attachments/formats.js';
import { type ContentPart, content } from '../tools/content.js';
import type { Secrets } from './secrets.js';

const TEXT_TYPE = /^text\/|[/+](json|xml|yaml)\b/i;

export function resultOf({ content: blocks, structuredContent, isError }: CallToolResult, secrets: Secrets): unknown {
  const isEmpty = blocks.every((block) => block.type === 'text' && block.text === '');
  if (isEmpty && !isError) return secrets.hideInData(structuredContent ?? '');
  const data = newsIn(structuredContent, blocks);
  const extra = data === undefined ? [] : [JSON.stringify(secrets.hideInData(data))];
  if (isError) {
    const reason = [...blocks.map(textOf), ...extra].join('\n').trim();
    throw new RookeryError('mcp_tool_error', secrets.hideInError(reason || 'The tool failed and gave no reason.'));
  }
  const asPart = (text: string) => ({ type: 'text', text: secrets.hideInData(text) }) as const;
  const parts = [...blocks.map((block) => attachmentOf(block) ?? asPart(textOf(block))), ...extra.map(asPart)];
  return parts.every((part) => part.type === 'text') ? parts.map(({ text }) => text).join('\n') : content(parts);
}

/** The structured content, unless it only repeats the blocks, as the specification recommends that it does. */
function newsIn(data: unknown, blocks: ContentBlock[]): unknown {
  if (data === undefined) return undefined;
  const texts = blocks.flatMap((block) => (block.type === 'text' ? [block.text] : []));
  const parsed = texts.map((text) => parseJson(text) ?? text);
  const shown = [blocks, texts, parsed, ...texts, ...parsed];
  const isShown = (value: unknown) => shown.some((each) => isDeepStrictEqual(each, value));
  // Servers wrap a value that is no object under one of these keys.
  const isWrapper = isRecord(data) && /^(result|content)$/.test(Object.keys(data).join());
  if (isShown(data) || (isWrapper && isShown(Object.values(data)[0]))) return undefined;

  const media = blocks.map(base64Of).filter(Boolean);
  return JSON.parse(JSON.stringify(data, (_, value) => (media.includes(value) ? '[given beside this]' : value)));
}

function base64Of(block: ContentBlock): string | undefined {
  if (block.type === 'image' || block.type === 'audio') return block.data;
  return block.type === 'resource' && 'blob' in block.resource ? block.resource.blob : undefined;
}

function attachmentOf(block: ContentBlock): ContentPart | undefined {
  if (block.type === 'image') return { type: 'image', data: block.data, mediaType: block.mimeType };
  if (block.type !== 'resource' || !('blob' in block.resource)) return undefined;
  const { blob: data, mimeType: mediaType = '' } = block.resource;
  if (/^image\//i.test(mediaType)) return { type: 'image', data, mediaType };
  return mediaType === PDF ? { type: 'file', data, mediaType } : undefined;
}

/** Media that is not attached is named: its base64 would only cost tokens. */
function textOf(block: ContentBlock): string {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
    case 'audio':
      return `[${block.type}: ${block.mimeType}, ${Buffer.byteLength(block.data, 'base64')} bytes, not shown]`;
    case 'resource_link':
      return `[resource: ${block.name} at ${block.uri}]`;
    case 'resource': {
      const { resource } = block;
      if ('text' in resource) return resource.text;
      if (TEXT_TYPE.test(resource.mimeType ?? '')) return Buffer.from(resource.blob, 'base64').toString();
      return `[resource: ${resource.uri}, binary, not shown]`;
    }
  }
}
