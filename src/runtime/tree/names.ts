import { childId } from '../../core/ids.js';

/** Leaves room in a name for the number that follows. */
const MAX_PURPOSE_LENGTH = 64;

/** The id of a child with none of its own: by the step that starts it if one does, and otherwise by its ordinal. */
export function childIdFor(
  parentId: string,
  purpose: string,
  { step, ordinal = 0 }: { step?: number; ordinal?: number },
): string {
  const stem = [...purpose.replace(/[\p{Cc}\p{Cs}]/gu, ' ')].slice(0, MAX_PURPOSE_LENGTH).join('');
  if (step === undefined) return childId(parentId, `${stem}-${ordinal + 1}`);
  return childId(parentId, `${stem}-s${step}${ordinal > 0 ? `.${ordinal + 1}` : ''}`);
}
