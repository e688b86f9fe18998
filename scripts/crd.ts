import { dump } from 'js-yaml';
import * as z from 'zod';
import { MESH_FINDING, meshFindingFields } from '../src/api/meshfinding.ts';
import { MESH_REPAIR, meshRepairFields } from '../src/api/meshrepair.ts';
import { GROUP, KIND, PLURAL, specSchema, statusSchema, VERSION } from '../src/api/meshhealth.ts';
import { MESH_SUMMARY, meshSummaryFields } from '../src/api/meshsummary.ts';

function openApi(schema: z.ZodType): object {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      // The API server checks the format itself, and every integer here is far below the bound.
      if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
}

function column(name: string, type: string, jsonPath: string, priority?: 1): object {
  return { name, type, jsonPath, ...(priority && { priority }) };
}

interface Kind {
  readonly kind: string;
  readonly plural: string;
  readonly shortName: string;
  readonly scope: 'Cluster' | 'Namespaced';
  readonly subresources?: object;
  readonly columns: readonly object[];
  readonly schema: object;
}

const KINDS: readonly Kind[] = [
  {
    kind: KIND,
    plural: PLURAL,
    shortName: 'mh',
    scope: 'Cluster',
    subresources: { status: {} },
    columns: [
      column('Ready', 'string', '.status.conditions[?(@.type=="Ready")].status'),
      column('Healthy', 'string', '.status.conditions[?(@.type=="Healthy")].status'),
      column('Errors', 'integer', '.status.counts.errors'),
      column('Warnings', 'integer', '.status.counts.warnings'),
      column('Mode', 'string', '.status.mode'),
      column('Summary', 'string', '.status.summary'),
      column('Heartbeat', 'date', '.status.heartbeat'),
    ],
    schema: {
      type: 'object',
      description: 'Where Kubernetes and Consul disagree, and what the operator has done about it.',
      properties: { spec: { ...openApi(specSchema), default: {} }, status: openApi(statusSchema.partial()) },
    },
  },
  {
    ...MESH_FINDING,
    shortName: 'mhf',
    scope: 'Namespaced',
    columns: [
      column('Reason', 'string', '.finding.reason'),
      column('Severity', 'string', '.finding.severity'),
      column('Kind', 'string', '.finding.subject.kind'),
      column('Subject', 'string', '.finding.subject.name'),
      column('Held', 'string', '.finding.held'),
      column('Age', 'date', '.finding.since'),
      column('Would hold', 'string', '.finding.wouldHold', 1),
      column('Plan', 'string', '.finding.plan', 1),
      column('Message', 'string', '.finding.message', 1),
    ],
    schema: openApi(meshFindingFields.describe('Something that is wrong with the mesh, and what to do about it.')),
  },
  {
    ...MESH_REPAIR,
    shortName: 'mhr',
    scope: 'Cluster',
    columns: [
      column('Repair', 'string', '.record.repair'),
      column('Namespace', 'string', '.record.subject.namespace'),
      column('Subject', 'string', '.record.subject.name'),
      column('Outcome', 'string', '.status.outcome'),
      column('Approved by', 'string', '.record.approval.by'),
      column('Undo', 'string', '.status.undo'),
      column('Age', 'date', '.record.time'),
      column('Plan', 'string', '.record.plan', 1),
    ],
    schema: openApi(meshRepairFields.describe('One repair that the operator made or tried.')),
  },
  {
    ...MESH_SUMMARY,
    shortName: 'mhs',
    scope: 'Cluster',
    columns: [
      column('State', 'string', '.summary.state'),
      column('Fault', 'string', '.summary.faults[0].reason'),
      column('Heartbeat', 'date', '.summary.heartbeat'),
    ],
    schema: openApi(
      meshSummaryFields.describe('Whether the operator runs, and what blocks the whole mesh. Every user may read it.'),
    ),
  },
];

function definition({ kind, plural, shortName, scope, subresources, columns, schema }: Kind): Record<string, unknown> {
  const version = { name: VERSION, served: true, storage: true, ...(subresources && { subresources }) };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope,
      names: { kind, plural, singular: kind.toLowerCase(), shortNames: [shortName] },
      versions: [{ ...version, additionalPrinterColumns: columns, schema: { openAPIV3Schema: schema } }],
    },
  };
}

const HEADER = '# Generated from src/api/ by `npm run generate`. Do not edit.\n';

const YAML_STYLE = { lineWidth: -1, noRefs: true, quotingType: '"' } as const;

/** A template, since Helm never upgrades what is in a chart's crds folder. */
function templated(kind: Kind): string {
  const { spec, ...head } = definition(kind);
  return `${dump(head, YAML_STYLE)}  labels: {{- include "meshhealth.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
${dump({ spec }, YAML_STYLE)}`;
}

/** By their path from the root of the repository. */
export function crdFiles(): Map<string, string> {
  const chart = `{{- if .Values.crds.enabled }}\n${HEADER}${KINDS.map(templated).join('---\n')}{{- end }}\n`;
  return new Map([
    ...KINDS.map((kind) => [`crds/${kind.plural}.yaml`, HEADER + dump(definition(kind), YAML_STYLE)] as const),
    ['config/chart/templates/crd.yaml', chart],
  ]);
}
