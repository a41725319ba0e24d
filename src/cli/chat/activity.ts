import type { EngineEvent, EngineState } from '../../core/events.js';

/**
 * Returns a function that adds the `state_changed` and `thinking_done` events that a live engine would emit. A
 * conversation's stored events have neither.
 */
export function activityFiller(): (event: EngineEvent) => EngineEvent[] {
  const startedAt = new Map<string, number>();
  return (event) => {
    const { runId, engineId, parentId, attempt, at, seq } = event;
    const header = { runId, engineId, parentId, attempt, at, seq };
    const enters = (to: EngineState): EngineEvent => ({ ...header, type: 'state_changed', from: 'idle', to });
    switch (event.type) {
      case 'task_started':
        return [event, enters('reasoning')];
      // A child gets no `turn_complete` here, so it is shown as idle after each reply until it calls a tool.
      case 'usage':
        return parentId === null ? [event] : [event, enters('idle')];
      case 'tool_start':
        startedAt.set(`${engineId} ${event.callId}`, at);
        return [event, enters('acting')];
      case 'tool_end': {
        const { callId, isError } = event;
        const durationMs = at - (startedAt.get(`${engineId} ${callId}`) ?? at);
        startedAt.delete(`${engineId} ${callId}`);
        return [event, { ...header, type: 'thinking_done', callId, ok: !isError, durationMs }, enters('reasoning')];
      }
      default:
        return [event];
    }
  };
}
