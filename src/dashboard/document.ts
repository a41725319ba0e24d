// The page as one document, so that nothing is served without the token and nothing else may load.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';

const ICON =
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='#6a5ae0'><path d='M4 3h4v3h2V3h4v3h2V3h4v7l-3 2v5l3 2v3H4v-3l3-2v-5l-3-2z'/></svg>";

function sourceOf(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

/** The build puts the page's two files beside every chunk. */
function built(name: string): Promise<string> {
  return readFile(new URL(name, import.meta.url), 'utf8');
}

export async function loadDocument(): Promise<{ html: string; policy: string }> {
  const [script, style] = await Promise.all([built('./dashboard-page.js'), built('./dashboard-page.css')]);
  const policy = [
    "default-src 'none'",
    `script-src ${sourceOf(script)}`,
    `style-src ${sourceOf(style)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; ');
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rookery</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
<body><script type="module">${script}</script></body>
</html>`;
  return { html, policy };
}
