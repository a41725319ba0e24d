import type { CodeOptions } from '../core/code.js';
import type { Shell } from '../core/shell.js';
import type { CodeSession, Surroundings } from './session.js';

/** Keeps a session for each folder, since a session remembers the secret files that a command has moved. */
export function shellWith(options: CodeOptions | undefined, surroundings: Surroundings): Shell {
  const sessions = new Map<string, Promise<CodeSession>>();
  async function open(workspace: string): Promise<CodeSession> {
    try {
      const { openCodeSession } = await import('./session.js');
      return await openCodeSession({ ...options, workspace }, surroundings);
    } catch (error) {
      sessions.delete(workspace);
      throw error;
    }
  }
  return async (folder, command, signal) => {
    const session = sessions.get(folder) ?? open(folder);
    sessions.set(folder, session);
    return (await session).runCommand(command, signal);
  };
}
