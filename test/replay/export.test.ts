import { join } from 'node:path';
import { replay } from 'rookery/testing';
import { expect, test } from 'vitest';
import { PNG, PNG_URL } from '../support/files.js';
import { tempDir } from '../support/harness.js';
import { calls, quickTool } from '../support/scripts.js';
import { exported, record, saved } from './support.js';

const tools = [quickTool('look', () => ({ seen: true })), quickTool('fail', () => new Error('no'))];

test('an export holds no key and no stack, and each file once', async () => {
  const secrets = {
    environment: 'sk-environment-0123456789',
    customer: 'customer-token-0123456789',
    password: 'hunter2hunter2',
  };
  const context = {
    userId: 'u1a2b3c4d5e6',
    auth: { apiToken: secrets.customer },
    db: `postgres://ann:${secrets.password}@db/x`,
  };
  const { ledger, agent, server } = await record(
    ({ round }) => (round === 0 ? calls('fail') : 'Done.'),
    { tools },
    async (engine) => {
      for (const prompt of [`My key is ${secrets.environment}`, `Use ${secrets.customer}`])
        await engine.runTask(prompt, { context, images: [PNG] });
    },
  );
  const { text, file } = await exported(ledger, 'lead', { OPENAI_API_KEY: secrets.environment });
  for (const secret of [...Object.values(secrets), server.model.apiKey, 'export.test.ts'])
    expect(text).not.toContain(secret);
  expect([text.includes(context.userId), text.split(PNG_URL).length - 1]).toEqual([true, 1]);
  const { same, after } = await replay(file, { agent, models: 'recorded' });
  expect([same, after.results[1].messages[0].images]).toEqual([true, [PNG_URL]]);
});

test('a file is read as editors save it, and one that is damaged gets an error that names the line', async () => {
  const { ledger, agent } = await record([calls('look'), 'Done.'], { tools });
  const { text } = await exported(ledger);
  const again = (content) => replay(saved(content), { agent, models: 'recorded' });
  const windows = `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`;
  for (const content of [windows, Buffer.from(windows, 'utf16le'), text.trimEnd()])
    expect((await again(content)).same).toBe(true);

  // The lines are the header, the engine, the task, its four steps and the end.
  const lines = text.trimEnd().split('\n');
  const edited = (number, from, to) => lines.with(number - 1, lines[number - 1].replace(from, to)).join('\n');
  for (const [content, message] of [
    ['', 'is empty'],
    ['{"rows":[]}', 'line 1: this is not a file that `rookery export` wrote'],
    [edited(1, '"version":1', '"version":2'), 'line 1: the file has version 2'],
    [text.slice(0, text.indexOf('Done.')), 'line 7: it is cut short'],
    [lines.slice(0, 6).join('\n'), 'line 6: the file stops here'],
    [lines.toSpliced(6, 1).join('\n'), 'line 7: the file should have 8 lines'],
    [lines.toSpliced(4, 1).join('\n'), 'line 5: the reply before it has no call'],
    [lines.toSpliced(2, 1).join('\n'), 'line 3: a step must follow its task'],
    [lines.toSpliced(4, 0, lines[3]).join('\n'), 'line 5: step 1 follows step 1'],
    [text + text, 'line 9: there is more after the end line'],
    [edited(3, '"completed"', '"finished"'), 'line 3: task.status must be one of'],
    [edited(3, '"lead"', '"other"'), 'line 3: no line before it has the engine other'],
    [edited(4, '"content"', '"contents"'), 'line 4: step.message.contents is not an option'],
    [edited(7, '"assistant"', '"system"'), 'line 7: a step of the kind model needs a message with the role assistant'],
    [edited(6, 'true}"', 'yes}"'), 'line 6: '],
    [edited(6, /.*/, '[]'), 'line 6: a line must be an object'],
  ])
    await expect(again(content)).rejects.toMatchObject({
      code: 'invalid_recording',
      message: expect.stringContaining(message),
    });
  await expect(replay(join(tempDir(), 'none.jsonl'), { agent })).rejects.toThrow('none.jsonl cannot be read');
});
