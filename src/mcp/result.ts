// What the model is shown of an MCP tool's result.
import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { isRecord } from '../core/check.js';
import { RookeryError } from '../core/errors.js';
import { parseJson } from '../core/text.js';
import type { Secrets } from './secrets.js';

export function resultOf({ content, structuredContent, isError }: CallToolResult, secrets: Secrets): unknown {
  const texts = content.map(textOf);
  if (!isError && texts.join('') === '') return secrets.hideInData(structuredContent ?? '');
  const data = newsIn(structuredContent, content);
  const text = [...texts, ...(data === undefined ? [] : [JSON.stringify(secrets.hideInData(data))])].join('\n');
  if (!isError) return secrets.hideInData(text);
  throw new RookeryError('mcp_tool_error', secrets.hideInError(text || 'The tool failed and gave no reason.'));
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
  return JSON.parse(JSON.stringify(data, (_, value) => (media.includes(value) ? '[as above]' : value)));
}

function base64Of(block: ContentBlock): string | undefined {
  if (block.type === 'image' || block.type === 'audio') return block.data;
  return block.type === 'resource' && 'blob' in block.resource ? block.resource.blob : undefined;
}

/** Media is named: its base64 would only cost tokens. */
function textOf(block: ContentBlock): string {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
    case 'audio':
      return `[${block.type}: ${block.mimeType}, ${Buffer.byteLength(block.data, 'base64')} bytes, not shown]`;
    case 'resource_link':
      return `[resource: ${block.name} at ${block.uri}]`;
    case 'resource':
      return 'text' in block.resource ? block.resource.text : `[resource: ${block.resource.uri}, binary, not shown]`;
  }
}
