export interface Sandbox {
  run(argv: string[], options: { cwd: string; signal: AbortSignal }): Promise<{ output: string; exitCode: number }>;
}

export interface CodeOptions {
  workspace?: string;
  sandbox?: 'workspace' | 'read-only' | 'network' | 'none' | Sandbox;
  verify?: string;
}
