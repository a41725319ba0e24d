import { arch, availableParallelism, cpus, loadavg, platform, totalmem } from 'node:os';

export type Machine = ReturnType<typeof readMachine>;

/** Read before a run, so that `load` is the work of others. */
export function readMachine() {
  return {
    cpu: cpus()[0]?.model.trim() ?? 'unknown CPU',
    cores: availableParallelism(),
    memoryGiB: Math.round(totalmem() / 2 ** 30),
    platform: `${platform()} ${arch()}`,
    node: process.versions.node,
    load: Number(loadavg()[0]?.toFixed(2)),
  };
}

export function describeMachine({ cpu, cores, memoryGiB, platform, node, load }: Machine): string {
  return `${cpu}, ${cores} ${cores === 1 ? 'core' : 'cores'}, ${memoryGiB} GiB, ${platform}, Node ${node}, load ${load} at the start`;
}

/** Infinite where the system sets none, or does not say. */
export function openFileLimit(): number {
  const report = process.report.getReport() as { userLimits?: { open_files?: { soft: number | string } } };
  return Number(report.userLimits?.open_files?.soft) || Number.POSITIVE_INFINITY;
}
