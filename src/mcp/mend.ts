// The official client refuses a whole reply for one field that is off the specification. This repairs replies before it
// validates them.
import { isSpecType, specTypeSchemas, type Transport } from '@modelcontextprotocol/client';
import { isRecord } from '../core/check.js';
import { clip } from '../core/text.js';

type Fields = Record<string, unknown>;

/**
 * Long enough for any readable field of a content block. A longer one is probably base64, which would only cost tokens.
 */
const MAX_BLOCK_LENGTH = 2_000;

/** Call it before connecting: the client then runs this handler ahead of its own, on the same message. */
export function mendReplies(transport: Transport, warn: (text: string) => void): void {
  const earlier = transport.onmessage;
  transport.onmessage = (message, extra) => {
    earlier?.(message, extra);
    if (!('result' in message)) return;
    const result = withoutNulls(message.result);
    if ('content' in result || 'structuredContent' in result) message.result = mendResult(result);
    else if (Array.isArray(result.tools)) message.result = { ...result, tools: usable(result.tools, warn) };
    else message.result = result;
  };
}

/** Many languages write `null` for a field that is absent. */
function withoutNulls(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
}

function usable(tools: unknown[], warn: (text: string) => void): unknown[] {
  return tools.flatMap((entry, index) => {
    const tool = mendTool(isRecord(entry) ? entry : {});
    const [issue] = specTypeSchemas.Tool['~standard'].validate(tool).issues ?? [];
    if (!issue) return [tool];
    const name = typeof tool.name === 'string' ? clip(tool.name, 200) : `number ${index + 1}`;
    warn(`the tool ${name} is left out, because its ${issue.path?.join('.')} is not valid (${issue.message})`);
    return [];
  });
}

/** Keeps the fields that are used. `outputSchema` is not: the client would discard a result that fails it, after the tool has run. */
function mendTool({ name, title, description, inputSchema, annotations, execution }: Fields): Fields {
  const tidy = (value: unknown) => (isRecord(value) ? withoutNulls(value) : value);
  const schema = tidy(inputSchema ?? {});
  return withoutNulls({
    name,
    title,
    description,
    inputSchema: isRecord(schema) ? mendSchema(schema) : schema,
    annotations: tidy(annotations),
    execution: tidy(execution),
  });
}

function mendSchema(schema: Fields): Fields {
  // PHP and Lua write an empty object as `[]`.
  const isEmptyList = Array.isArray(schema.properties) && schema.properties.length === 0;
  return { type: 'object', ...schema, ...(isEmptyList && { properties: {} }) };
}

function mendResult({ content = [], structuredContent: data, isError, ...rest }: Fields): Fields {
  const blocks = [content].flat().filter((block) => block !== null);
  // Versions before 2026 allow only an object, and their servers wrap anything else in this way.
  const structuredContent = data === undefined || isRecord(data) ? data : { result: data };
  return { ...rest, content: blocks.map(mendBlock), structuredContent, isError: String(isError) === 'true' };
}

function mendBlock(block: unknown): unknown {
  if (typeof block === 'string') return { type: 'text', text: block };
  const { annotations: _annotations, _meta, ...fields } = isRecord(block) ? withoutNulls(block) : ({} as Fields);
  if (isRecord(fields.resource)) fields.resource = withoutNulls(fields.resource);
  if (typeof fields.data === 'string') fields.data = fields.data.replace(/^data:[^,]*;base64,/, '');
  // An image's type is read from its bytes anyway.
  if (fields.type === 'image') fields.mimeType ??= 'application/octet-stream';
  if (isSpecType.ContentBlock(fields)) return fields;
  if (fields.type === 'image' || fields.type === 'audio') {
    return { type: 'text', text: `[${fields.type}: its data or type is not valid, not shown]` };
  }
  const text = JSON.stringify(block, (key, value) =>
    key !== 'text' && typeof value === 'string' ? clip(value, MAX_BLOCK_LENGTH) : value,
  );
  return { type: 'text', text };
}
