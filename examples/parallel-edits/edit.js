// Four children edit one project at once, each in a copy of its own. Only finished work that merges cleanly is kept.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRuntime, workspaceTools } from 'rookery';
import { chooseModel, closeModel } from '../model.js';
import { script } from './script.js';

const FOLDER = 'edits-workspace';
const SETTINGS = 'port = 3000\nhost = localhost\nworkers = 2\ntimeout = 30\nlog = info\n';
const TASKS = {
  port: 'In settings.ini, set port to 8080.',
  log: 'In settings.ini, set log to debug.',
  rival: 'In settings.ini, set port to 9090.',
  workers: 'In settings.ini, set workers to 8.',
};

mkdirSync(FOLDER, { recursive: true });
writeFileSync(`${FOLDER}/settings.ini`, SETTINGS);

const runtime = await createRuntime();
try {
  const tools = workspaceTools(FOLDER, { write: true });
  const lead = await runtime.spawn({ ...(await chooseModel(script)), tools });
  const finished = await Promise.all(
    Object.entries(TASKS).map(async ([id, task]) => {
      const child = await lead.spawnChild({ id, isolate: true, inheritTools: true, restart: 'never' });
      return { id, child, result: await child.runTask(task) };
    }),
  );

  for (const { id, child, result } of finished) {
    if (result.status !== 'completed') {
      console.log(`${id}: ${result.status}, so its edits stay in its copy`);
      continue;
    }
    try {
      const changes = await child.apply();
      console.log(`${id}: applied to ${changes.map(({ path }) => path).join(', ') || 'no file'}`);
    } catch (error) {
      if (error.code !== 'merge_conflict') throw error;
      console.log(`${id}: conflicts in ${error.paths.join(', ')}`);
    }
  }
  console.log(`\n${readFileSync(`${FOLDER}/settings.ini`, 'utf8')}\nTo take it all back: npx rookery undo ${lead.id}`);
} finally {
  await runtime.close();
  await closeModel();
}
