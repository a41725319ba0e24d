import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { calls } from '../support/scripts.js';
import { project, ROOKERY, write } from './support.js';

/** Calls the prompt's words as tools, one to a reply. */
const follower = ({ prompt, round }) => (prompt.split(' ')[round] ? calls(prompt.split(' ')[round]) : 'Done.');

async function run(config, prompt, ...flags) {
  const { cli, server } = await project(follower, { 'config.mjs': config });
  return { ...(await cli(['run', prompt, '--config', 'config.mjs', ...flags])), requests: server.requests };
}

test.each(['gpt-4o', 'unpriced'])("an agent's budget lowers the default one (%s)", async (model) => {
  const config = "export default { handoffs: { billing: { description: 'Bills', budget: { tokens: 10 } } } }";
  const { stderr, requests } = await run(config, 'transfer_to_billing', '--model', model);
  expect(stderr).toContain('budget_exceeded');
  expect(requests).toHaveLength(1);
});

test("handing back restores the lead's tools and flags", async () => {
  const config = `const desk = { description: 'Front desk', model: 'gpt-4o', budget: { tokens: 10 } };
    desk.handoffs = { billing: { description: 'Bills', systemPrompt: 'Billing', handoffs: { desk } } };
    export default desk;`;
  const flags = ['--model', 'gpt-4o-mini', '--budget-tokens', '1000000'];
  const { code, requests } = await run(config, 'transfer_to_billing transfer_to_desk', ...flags);
  const [first, , last] = requests.map(({ system, tools, body }) => ({ system, tools, model: body.model }));
  expect([code, last]).toEqual([0, first]);
});

test.each([
  ['--no-delegate', []],
  ['--isolate', ['delegate', 'apply_changes']],
])('%s holds for the sub-agents of an agent that takes over', async (flag, offered) => {
  const config = `export default {
    handoffs: { billing: { description: 'Bills', subAgents: { aide: { description: 'Aide' } } } },
  }`;
  const { requests } = await run(config, 'transfer_to_billing', flag);
  expect(requests[1].tools.filter((name) => ['delegate', 'apply_changes'].includes(name))).toEqual(offered);
});

test('an approval shows what the tool of the agent that has taken over would do', async () => {
  const config = `import { workspaceTools } from '${ROOKERY}';
    export default { handoffs: { billing: { description: 'Bills', tools: workspaceTools(process.env.BOOKS, { write: true }) } } };`;
  const files = { 'config.mjs': config, 'a.txt': "the lead's file\n" };
  const { cli } = await project([calls('transfer_to_billing'), write('a.txt'), 'Done.'], files);
  const flags = ['--config', 'config.mjs', '--ledger', ':memory:'];
  const { stderr } = await cli(['run', 'Go.', ...flags], { env: { BOOKS: tempDir() } });
  expect(stderr).toContain('"a.txt": new file');
});
