// What the charts share.
import { closeSync, openSync } from 'node:fs';
import { refuse } from '../../core/check.js';
import { messageOf } from '../../core/errors.js';

/** Okabe and Ito's, which colour-blind readers can tell apart. */
export const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00'];

const STYLE = `text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 18px }
.title, .strong { font-weight: 600 } .quiet { fill: #59636e; font-size: 12px } .wrong { fill: #cf222e }
.middle { text-anchor: middle } .end { text-anchor: end }`;

export function text(x: number, y: number, words: string, kind = ''): string {
  const escaped = words.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`).replace(/\p{Cc}/gu, ' ');
  return `<text x="${x}" y="${y}" class="${kind}">${escaped}</text>`;
}

export function svgOf(title: string, width: number, height: number, parts: string[]): string {
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    `<title>${title}</title>`,
    `<style>${STYLE}</style>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>\n',
  ].join('\n');
}

/** Before anything is measured, and without emptying a chart that is there. */
export function assertWritable(path: string): void {
  try {
    closeSync(openSync(path, 'a'));
  } catch (error) {
    refuse(`The chart cannot be written to ${path}: ${messageOf(error)}`);
  }
}
