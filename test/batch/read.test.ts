import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readRows } from '../../src/cli/rows/read.js';
import { tempDir } from '../support/harness.js';

async function rowsOf(name, content) {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  const rows = [];
  for await (const row of readRows(path)) rows.push(row);
  return rows;
}

test.each([
  ['a.csv', 'id;text\r007;Zoë, 1,5\r008;\r'],
  ['a.csv', 'sep=;\r\nid;text\r\n007;Zoë, 1,5\r\n008\r\n'],
  ['a.csv', 'Tickets, May\n\nid\ttext\n007\tZoë, 1,5\n\t\n008\t'],
  ['a.csv', 'Tickets,\n,\nid,text\n007,"Zoë, 1,5"\n008,\n'],
  ['a.csv', 'id, text\n007, "Zoë, 1,5"\n008, \n'],
  ['a.txt', Buffer.from('\ufeffid\ttext\r\n007\tZoë, 1,5\r\n008\t\r\n', 'utf16le')],
  ['a.jsonl', '[\n{"id":"007","text":"Zoë, 1,5"},\n{"id":"008","text":""}\n]'],
])('%s as %j gives the same rows', async (name, content) => {
  expect(await rowsOf(name, content)).toEqual([
    { id: '007', text: 'Zoë, 1,5' },
    { id: '008', text: '' },
  ]);
});

test('one column keeps its semicolons, and a blank or repeated name gets its position', async () => {
  expect(await rowsOf('a.csv', 'text\na; b\nc\n')).toEqual([{ text: 'a; b' }, { text: 'c' }]);
  expect(await rowsOf('a.csv', ',a,a\n1,2,3\n')).toEqual([{ column_1: '1', a: '2', a_3: '3' }]);
});

test('a cell may span the end of the part that shows the layout', async () => {
  const text = 'a;b\n'.repeat(40_000);
  expect(await rowsOf('a.csv', `id;text\n1;"${text}"\n2;c`)).toEqual([
    { id: '1', text },
    { id: '2', text: 'c' },
  ]);
});

test.each([
  ['a.csv', 'id,text\n1,a,b\n2,c,d\n3,e,f\n', /Line 2 .* has 3 cells/],
  ['a.csv', 'id,text\n1,"a\n2,b\n', /Quote Not Closed/],
  ['a.json', '[{"id":1},', /ends after row 1/],
])('%s as %j is refused', async (name, content, said) => {
  await expect(rowsOf(name, content)).rejects.toThrow(said);
});
