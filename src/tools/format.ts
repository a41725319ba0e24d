// `npm init` makes a CommonJS package, in which people still write `import`, `export` and top-level `await`.
import { existsSync, readFileSync } from 'node:fs';
import type { ResolveFnOutput } from 'node:module';
import { isRecord } from '../core/check.js';
import { parseJson } from '../core/text.js';

/** Whether this file of the user's is written as an ES module, though its package does not say that it is one. */
export function isUndeclaredModule(url: URL): boolean {
  const isUsers = url.protocol === 'file:' && !url.pathname.includes('/node_modules/');
  if (!isUsers || !/\.(js|tsx?)$/.test(url.pathname) || isInModulePackage(url)) return false;
  const source = readFileSync(url, 'utf8');
  const usesCommonJs = /\b(__dirname|__filename|require\(|module\.exports|exports\.\w+ =)/.test(source);
  return /^\s*(import|export)[\s{*]/m.test(source) && (!usesCommonJs || source.includes('import.meta'));
}

function isInModulePackage(url: URL): boolean {
  const manifest = new URL('./package.json', url);
  if (existsSync(manifest)) {
    const fields = parseJson(readFileSync(manifest, 'utf8'));
    return isRecord(fields) && fields.type === 'module';
  }
  const above = new URL('../package.json', url);
  return above.href !== manifest.href && isInModulePackage(above);
}

/** The body of a `resolve` hook. */
export function withTrueFormat(resolved: ResolveFnOutput): ResolveFnOutput {
  return isUndeclaredModule(new URL(resolved.url)) ? { ...resolved, format: 'module' } : resolved;
}
