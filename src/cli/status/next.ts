// The command that an overview ends with.
import { sh } from '../../api/command.ts';
import type { Subject } from '../../api/finding.ts';
import type { Overview } from '../../api/overview.ts';

type Unadvised = Omit<Overview, 'next'>;

export function advised(overview: Unadvised): Overview {
  return { ...overview, next: nextStep(overview) };
}

const EXPLAINABLE =
  /^(Deployment|StatefulSet|DaemonSet|CronJob|Job|ReplicaSet|Gateway|(HTTP|TCP)Route|(Ingress|Terminating)Gateway)$/;

function nextStep({ name, namespace, operator: { state }, causes }: Unadvised): Overview['next'] {
  const own = name === 'cluster' ? sh`` : sh` --name ${name}`;
  const check =
    namespace === undefined
      ? sh`meshhealth check --consul-address auto${own}`
      : sh`meshhealth check -n ${namespace}${own}`;
  if (state === 'absent' || state === 'unseen') return { purpose: 'Check without the operator', command: check };
  if (state === 'dead' || state === 'stopped') {
    const pods = sh`kubectl get pods -A -l app.kubernetes.io/name=meshhealth`;
    return namespace === undefined
      ? { purpose: 'See why it does not run', command: pods }
      : { purpose: 'Tell whoever runs it, and check without it', command: check };
  }
  const [first] = causes;
  if (first?.approvable && namespace === undefined)
    return {
      purpose: 'See what the repair would write, and approve it',
      command: sh`meshhealth approve ${first.reason}${own}`,
    };
  if (first?.shared)
    return {
      purpose: 'Tell whoever runs Consul. To see which of your Pods wait for it',
      command: sh`kubectl -n ${namespace ?? ''} get pods`,
    };
  if (first)
    return {
      purpose: `See what to do about ${first.reason}`,
      command: about(first.subject, name, namespace !== undefined),
    };
  if (state !== 'watching' && namespace === undefined)
    return { purpose: 'See what it can read', command: sh`kubectl describe meshhealth ${name}` };
  return { purpose: 'If calls fail all the same, ask the sidecars', command: sh`${check} --proxies` };
}

function about({ kind, namespace, name }: Subject, operator: string, isTeam: boolean): Overview['next']['command'] {
  if (namespace === undefined) return sh`kubectl describe meshhealth ${operator}`;
  if (!EXPLAINABLE.test(kind))
    return isTeam ? sh`kubectl -n ${namespace} describe meshfindings` : sh`kubectl describe meshhealth ${operator}`;
  return sh`meshhealth explain ${`${kind.toLowerCase()}/${name}`} -n ${namespace}${operator === 'cluster' ? sh`` : sh` --name ${operator}`}`;
}
