// Opens the run or conversation that the flags of `rookery chat` name.
import { checkAgentName, checkConversationId, checkWorkerConfig, isItemAgent } from '../../agents/options.js';
import type { WorkerConfig } from '../../agents/types.js';
import { anything, refuse, suggest } from '../../core/check.js';
import { CUSTOMER_CHECKS } from '../../core/customer.js';
import { describeError, RookeryError } from '../../core/errors.js';
import { checkRunId, randomId } from '../../core/ids.js';
import type { NodeRow } from '../../ledger/protocol.js';
import type { RuntimeOptions } from '../../open.js';
import { readConfig } from '../config.js';
import { hintFor, knownId, type LedgerFlags, ledgerOf, withLedger } from '../ledger.js';
import { parseJson } from '../rows/json.js';
import { latestHere } from '../run/choose.js';
import { takeUp } from '../run/continued.js';
import { type Casting, withLead } from '../run/lead.js';
import { type EngineFlags, recordOf } from '../run/record.js';
import { onStage, type Place, placeOf } from '../run/stage.js';
import { agentPartner } from './agent.js';
import { Chat } from './chat.js';
import { leadPartner } from './lead.js';

export interface ChatFlags extends EngineFlags, LedgerFlags {
  id?: string;
  continue?: boolean;
  agent?: string;
  context?: string;
  account?: string[];
}

const FORM = 'be engine options, or name agents as the file of `rookery worker` does';

export async function openChat(run: string | undefined, flags: ChatFlags): Promise<void> {
  const { ledger, id: _, continue: latest, agent, context, account, ...given } = flags;
  if ([run, flags.id, latest].filter((way) => way !== undefined).length > 1)
    refuse('Give only one of a run, --id and --continue.');
  const record = recordOf('', given);
  const place = placeOf(flags);
  const { config } = record.flags;
  const hasAgents = config !== undefined && 'agents' in (await readConfig<object>(config, anything, FORM)).main;
  if (latest && (hasAgents || agent !== undefined))
    refuse("--continue is for a run: give the conversation's id instead.");
  if (flags.id !== undefined) checkRunId(flags.id, '--id');
  const known = await knownRoot(run, flags);
  if (hasAgents || agent !== undefined || known?.agent)
    return chatWithAgent(place, flags, record.flags, known, run !== undefined);

  if ((context ?? account) !== undefined) refuse('--context and --account are for a named agent: add --agent.');
  const casting: Casting = known
    ? await withLedger({ ledger }, (handle) => takeUp(handle, known.id, given, hintFor(flags)))
    : { id: flags.id, record: { ...record, chat: true } };
  const chat = new Chat(place.screen);
  await withLead(place, casting, chat.manner, async (lead) => chat.talkTo(await leadPartner(lead)));
}

/** The run that is to be taken up. Only `--id` may name one that does not exist. */
async function knownRoot(run: string | undefined, flags: ChatFlags): Promise<NodeRow | undefined> {
  const { id } = flags;
  if (run !== undefined || flags.continue) {
    return withLedger(flags, async (ledger) =>
      ledger.call('node', { id: await (run === undefined ? latestHere(ledger, 'chat') : knownId(ledger, run)) }),
    );
  }
  if (id === undefined || ledgerOf(flags) === ':memory:') return undefined;
  return withLedger(flags, (ledger) => ledger.call('node', { id })).catch((error) => {
    if (describeError(error).code !== 'ledger_not_found') throw error;
    return undefined;
  });
}

async function chatWithAgent(
  place: Place,
  flags: ChatFlags,
  { config, ...engine }: EngineFlags,
  known: NodeRow | undefined,
  mustExist: boolean,
) {
  const [misplaced] = Object.entries(engine);
  if (misplaced) {
    const flag = `--${misplaced[1] === false ? 'no-' : ''}${misplaced[0].replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`;
    refuse(`${flag} has no effect on a named agent, whose options all come from its config file.`);
  }
  if (known && mustExist && (!known.agent || known.agent !== (flags.agent ?? known.agent)))
    refuse(`${known.id} is not a conversation of ${flags.agent ?? 'a named agent'}.`);
  const { agent, options } = await servingOf(config, flags.agent ?? known?.agent, flags);
  const name = known?.agent === agent ? known.id.slice(agent.length + 1) : (flags.id ?? randomId('chat'));
  checkConversationId(name, '--id');
  const customer = {
    context: flags.context === undefined ? undefined : parseJson(flags.context, '--context'),
    accounts: flags.account,
  };
  if (customer.context !== undefined) CUSTOMER_CHECKS.context(customer.context, '--context');
  if (customer.accounts) CUSTOMER_CHECKS.accounts(customer.accounts, '--account');
  const again = [
    ...(config === undefined ? [] : ['--config', config]),
    ...(flags.context === undefined ? [] : ['--context', flags.context]),
    ...(flags.account ?? []).flatMap((account) => ['--account', account]),
  ];
  const chat = new Chat(place.screen);
  await onStage(place, options, chat.manner, async (stage) =>
    chat.talkTo(await agentPartner(stage, { agent, name, customer, again })),
  );
}

/** With a config file this process serves the agent, and that one alone. Without, another must be doing so. */
async function servingOf(
  config: string | undefined,
  named: string | undefined,
  flags: LedgerFlags,
): Promise<{ agent: string; options: RuntimeOptions }> {
  if (config === undefined) {
    const agent = named as string;
    checkAgentName(agent, '--agent');
    if (ledgerOf(flags) === ':memory:') refuse('No worker can reach a ledger in memory: give the agent with --config.');
    if (await withLedger(flags, (ledger) => ledger.call('isServed', { agent }))) return { agent, options: {} };
    const message = `No process is serving an agent named ${agent}: start \`rookery worker\`, or give its file here with --config.`;
    throw new RookeryError('agent_not_served', message);
  }
  const form = "name agents, as in `export default { agents: { support: { model: 'gpt-4o' } } }`";
  const { main, runtime } = await readConfig<WorkerConfig>(config, checkWorkerConfig, form);
  const talkers = new Map(
    Object.entries(main.agents).filter(([, each]) => typeof each !== 'function' && !isItemAgent(each)),
  );
  const names = [...talkers.keys()];
  const agent = named ?? (names.length === 1 ? names[0] : undefined);
  if (agent === undefined)
    refuse(`Name an agent that holds conversations with --agent. The choices are: ${names.join(', ') || 'none'}.`);
  const own = talkers.get(agent);
  if (!own && Object.hasOwn(main.agents, agent))
    refuse(`The agent ${agent} is a function, which takes jobs and holds no conversations.`);
  if (!own) refuse(`The config file has no agent named ${agent}. ${suggest(agent, names)}`);
  return {
    agent,
    options: { ...runtime, agents: { [agent]: own }, concurrency: main.concurrency ?? runtime.concurrency },
  };
}
