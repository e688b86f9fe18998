// A call that intentions deny, whether a sidecar or a gateway makes it.
import { step, type Step } from '../../api/advice.ts';
import { json, sh } from '../../api/command.ts';
import type { View } from '../../engine/module.ts';
import type { ConfigResource } from '../../model/consul/config-entry.ts';
import { describeIntention, type Intention, type Intentions } from '../../model/consul/intention.ts';
import { CONFIG_RESOURCES } from '../../sources/kubernetes/config-entries.ts';
import { quoted } from '../../util/text.ts';
import { byApplying, describeResource, onResource } from '../config/resources.ts';

export interface Denial {
  readonly source: string;
  readonly destination: string;
  readonly intention: Intention | undefined;
}

export function describeDenial({ intention }: Denial): string {
  return intention
    ? `the intention ${describeIntention(intention)} says so.`
    : 'no intention allows it, and the default is to deny.';
}

export function isIntentions({ type }: ConfigResource): boolean {
  return type.kind === 'ServiceIntentions';
}

export function allow(
  { source, destination }: Denial,
  namespace: string,
  intentions: Intentions | undefined,
  view: View,
): Step {
  const resources = view.lastKnown(CONFIG_RESOURCES);
  const resource = resources?.all.find((each) => isIntentions(each) && each.entry === destination);
  const purpose = `If ${quoted(source)} should call ${quoted(destination)}, allow it`;
  const value = { name: source, action: 'allow' };
  if (resource) {
    const at = resource.intentions.findIndex((each) => each.source === source);
    if (!resources?.declared && resource.intentions[at]?.action === 'allow') {
      return step(`${describeResource(resource)} allows it. See why Consul differs`, onResource('describe', resource));
    }
    const patch =
      at < 0
        ? [{ op: 'add', path: '/spec/sources/-', value }]
        : [
            { op: 'test', path: `/spec/sources/${at}/name`, value: source },
            { op: 'replace', path: `/spec/sources/${at}`, value },
          ];
    const command = onResource('patch', resource, sh`--type json -p ${json(patch)}`);
    return step(`${purpose} in ${describeResource(resource)}`, command);
  }
  // A new resource could not take over an entry that Consul already has.
  const written = intentions?.to.get(destination)?.some((each) => each.destination === destination);
  if (!resources || written) {
    const command = sh`consul intention create -replace -allow ${source} ${destination}`;
    return step(`${purpose} in the ServiceIntentions for that destination or, if there is none, in Consul`, command);
  }
  const spec = { destination: { name: destination }, sources: [value] };
  const metadata = { name: destination, namespace };
  return byApplying(purpose, { kind: 'ServiceIntentions', metadata, spec });
}
