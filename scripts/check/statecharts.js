import { engineMachine } from '../../machines/engine.js';
import { supervisorMachine } from '../../machines/supervisor.js';
import { taskMachine } from '../../machines/task.js';

const idOf = (state) => state.path.join('_');

const statesIn = (parent) => Object.values(parent.states).flatMap((state) => [state, ...statesIn(state)]);

function transitionsOf(state) {
  return [...[...state.transitions.values()].flat(), ...(state.always ?? [])].map((transition) => ({
    source: state,
    target: transition.target?.[0],
    event: transition.delay ? `after ${transition.delay}` : transition.eventType || 'always',
    when: transition.description,
  }));
}

/** Mermaid cannot draw an arrow from a state to its own child, or one that has no target. Those go in the table. */
const isArrow = ({ source, target }) => target !== undefined && target.parent !== source;

function draw(parent) {
  return [
    `[*] --> ${idOf(parent.initial.target[0])}`,
    ...Object.values(parent.states).flatMap((state) => {
      const id = idOf(state);
      const inner = state.type === 'compound' ? draw(state).map((line) => `  ${line}`) : [];
      return [
        ...(id === state.key ? [] : [`state "${state.key}" as ${id}`]),
        ...(inner.length > 0 ? [`state ${id} {`, ...inner, '}'] : []),
        ...transitionsOf(state)
          .filter(isArrow)
          .map(({ target, event, when }) => `${id} --> ${idOf(target)}: ${event}${when ? ` (${when})` : ''}`),
        ...(state.type === 'final' ? [`${id} --> [*]`] : []),
      ];
    }),
  ];
}

function chart({ root }) {
  const name = (state) => `\`${state.path.join('.') || 'any state'}\``;
  const rows = statesIn(root)
    .flatMap(transitionsOf)
    .concat(transitionsOf(root))
    .map(({ source, target, event, when }) => {
      return `| ${name(source)} | \`${event}\`${when ? ` (${when})` : ''} | ${target ? name(target) : 'stays'} |`;
    });
  const diagram = ['```mermaid', 'stateDiagram-v2', ...draw(root).map((line) => `  ${line}`), '```'];
  return [...diagram, '', '| In | On | Goes to |', '|---|---|---|', ...rows].join('\n');
}

export function statecharts() {
  return `# Statecharts

\`npm run check:update\` writes this page from the machines, and \`npm run check\` fails if the two differ. Each table has
every transition. The diagrams leave out those that stay inside a state.

## Engine

From [machines/engine.ts](../machines/engine.ts). \`engine.state\` is the top-level state. The states inside say what the
engine is doing or waiting for. Each event is a report from the phase that the state runs. Of several rows for one event, the
first that fits is taken, and a state's own rows come before its parent's. Going to \`idle\` ends the call.

${chart(engineMachine)}

## Task

From [machines/task.ts](../machines/task.ts), for engines and items alike. Running a suspended task again, in any process,
starts it from \`queued\` with the steps that it has.

${chart(taskMachine)}

## Supervisor

From [machines/supervisor.ts](../machines/supervisor.ts). Each parent has one. Of the rows for \`FAILED\`, the first that
fits is taken.

${chart(supervisorMachine)}
`;
}
