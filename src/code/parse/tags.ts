// Code that arrives between XML-like tags. Each reader gets the opening tag's name and what the element holds.
import { isRecord } from '../../core/check.js';
import { parseJson } from '../../core/text.js';
import { blockOfCall, tagInName } from './calls.js';
import { type Block, readFence } from './fences.js';

/** `<function=execute_bash><parameter=command>pwd</parameter></function>` */
export function readFunction(name: string, body: string): Block | undefined {
  const parameters = body
    .split('<parameter=')
    .slice(1, 17)
    .map((part) => [
      part.slice(0, part.indexOf('>')),
      unwrap(before('</parameter>', part.slice(part.indexOf('>') + 1))).code,
    ]);
  return blockOfCall(name, Object.fromEntries(parameters));
}

/** `<tool_call:a1>shell⏎pwd⏎</tool_call:a1>` */
export function readTaggedCall(body: string): Block | undefined {
  const trimmed = body.trimStart();
  const name = /^[\w.-]{0,64}/.exec(trimmed)?.[0] ?? '';
  const inner = unwrap(trimmed.slice(name.length));
  const tag = inner.tag || tagInName(name);
  return tag ? { tag, code: inner.code } : undefined;
}

/** `<tool_call>`, `<pre><code>`, or an element named after a language. */
export function salvage(name: string, body: string): Block | undefined {
  if (name === 'tool_call') {
    const call = parseJson(body.trimStart().startsWith('{') ? body : 'null');
    if (isRecord(call)) return blockOfCall(String(call.name), call.arguments);
    return blockOfCall(element('name', body) ?? '', {
      language: element('language', body),
      code: element('code', body),
      command: element('command', body),
    });
  }
  if (name !== 'pre') return { tag: name, code: unwrap(body).code };
  const head = /^\s{0,8}<code(?: class="language-(\w{1,16})">|>(\w{1,16})\n)/.exec(body);
  if (!head) return undefined;
  const code = before('</code>', body.slice(head[0].length)).replace(
    /&(lt|gt|amp|quot|#39);/g,
    (_, key) => ENTITIES[key] ?? '',
  );
  return { tag: (head[1] ?? head[2] ?? '').toLowerCase(), code: unwrap(code).code };
}

const ENTITIES: Record<string, string> = { lt: '<', gt: '>', amp: '&', quot: '"', '#39': "'" };

function before(marker: string, text: string): string {
  return text.split(marker, 1)[0] as string;
}

function element(name: string, text: string): string | undefined {
  const start = text.indexOf(`<${name}>`);
  const end = text.indexOf(`</${name}>`, start);
  return start < 0 || end < 0 ? undefined : unwrap(text.slice(start + name.length + 2, end)).code;
}

/** Takes off a CDATA section and an inner fence, whose tag it returns. */
function unwrap(wrapped: string): Block {
  let code = wrapped.trim();
  if (code.startsWith('<![CDATA[')) code = code.slice('<![CDATA['.length, code.endsWith(']]>') ? -3 : undefined).trim();
  const marks = /^(?:`{3}`*|~{3}~*)/.exec(code)?.[0];
  return (marks && readFence(code, 0, marks, false).blocks[0]) || { tag: '', code };
}
