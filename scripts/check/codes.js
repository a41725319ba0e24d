// An error's code is a promise, so the source, the type `ErrorCode` and docs/errors.md must all have the same ones.
import { readFileSync } from 'node:fs';
import { descendants, filesIn, parse } from './source.js';

const TYPE = 'src/core/error-codes.ts';
const PAGE = 'docs/errors.md';

/** Programs never meet the errors of these folders, nor these, which are caught or printed before they get that far. */
const UNSEEN = {
  folders: /^src\/(cli|bench|dashboard\/page)\//,
  codes: ['link_closed', 'listen_failed'],
};

/** These look like codes, but are a language's name and a provider's code that the scripted server sends. */
const NOT_CODES = ['python', 'context_length_exceeded'];

/** The constants that hold codes, for errors that are made elsewhere. */
const HOLDERS = ['code', 'FAILURES', 'RETRYABLE', 'FINAL', 'NOT_STARTED'];

/** The strings that an expression may give, or that it lists. A template is given as written, so that it is refused. */
function stringsOf(node) {
  if (node?.type === 'TemplateLiteral') return [node.quasis.map(({ value }) => value.raw).join('…')];
  if (typeof node?.value === 'string') return [node.value];
  const { consequent, alternate, left, right, expression, elements = [] } = node ?? {};
  const parts = node?.type === 'LogicalExpression' ? [left, right] : [consequent, alternate, expression, ...elements];
  return parts.filter(Boolean).flatMap(stringsOf);
}

/** What is given to an error's constructor or to a function as its `code`, set as a `code`, or kept in one of `HOLDERS`. */
function codesIn(file) {
  const nodes = [...descendants(parse(file).program)];
  const helpers = nodes.filter((node) => (node.init ?? node).params?.[0]?.name === 'code').map(({ id }) => id?.name);
  const takesCode = ({ type, name }) =>
    type === 'Super' || (name && (/^(Rookery|Model)Error$/.test(name) || helpers.includes(name)));
  return nodes
    .flatMap((node) => {
      if (node.callee && takesCode(node.callee)) return stringsOf(node.arguments[0]);
      if (node.type === 'Property' && node.key.name === 'code') return stringsOf(node.value);
      if (node.type !== 'VariableDeclarator') return [];
      return HOLDERS.includes((node.id.elements?.[0] ?? node.id).name) ? stringsOf(node.init) : [];
    })
    .filter((text) => /^[a-z][a-z_…]*$/.test(text) && ![...UNSEEN.codes, ...NOT_CODES].includes(text));
}

/** From the first column of the page's tables of codes. `page` is where a row says that its codes are explained. */
function documentedCodes() {
  const tables = readFileSync(PAGE, 'utf8')
    .split('\n\n')
    .filter((block) => /^\| Codes? \|/.test(block));
  return tables
    .flatMap((table) => table.split('\n'))
    .flatMap((row) => {
      const [, codes = '', rest = ''] = row.split('|');
      const page = /^ \[[^\]]+\]\(([^#)]+)[^)]*\) $/.exec(rest)?.[1];
      return [...codes.matchAll(/`(.+?)`/g)].map(([, code]) => ({ code, page: page ? `docs/${page}` : PAGE }));
    });
}

export function driftingCodes() {
  const made = filesIn('src', /\.ts$/)
    .filter((file) => !UNSEEN.folders.test(file))
    .flatMap((file) => codesIn(file).map((code) => ({ code, file })));
  const typed = [...descendants(parse(TYPE).program)].flatMap(({ literal }) => literal?.value ?? []);
  const documented = documentedCodes();
  const untyped = (list) => list.filter(({ code }) => !typed.includes(code));
  const missingFrom = (list) => typed.filter((code) => !list.some((each) => each.code === code));
  return [
    ...untyped(made).map(({ code, file }) => `${file} makes the code ${code}, which ${TYPE} lacks.`),
    ...untyped(documented).map(({ code }) => `${PAGE} lists the code ${code}, which ${TYPE} lacks.`),
    ...missingFrom(made).map((code) => `${TYPE} has the code ${code}, which nothing in src makes.`),
    ...missingFrom(documented).map((code) => `${TYPE} has the code ${code}, which ${PAGE} does not list.`),
    ...documented
      .filter(({ code, page }) => !readFileSync(page, 'utf8').includes(`\`${code}\``))
      .map(({ code, page }) => `${PAGE} says that ${page} explains the code ${code}, but it does not.`),
  ];
}
