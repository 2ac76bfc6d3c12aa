openapi: 3.1.0
info:
  title: nova-holistic
  version: "1.0"
  description: >-
    Locality, rules, dry runs, explanations, eligible hosts and patterns. A property marked
    "For operators" is given only to those whom the policy rule holistic:see_hardware allows. Replies may
    gain properties.
security:
  - token: []

paths:
  /:
    get:
      operationId: list_versions
      summary: The versions of this API
      security: []
      responses:
        "200":
          description: The versions
          content: {application/json: {schema: {type: object, required: [versions]}}}

  /v1/openapi.json:
    get:
      operationId: show_openapi
      summary: This document
      security: []
      responses:
        "200":
          description: This document
          content: {application/json: {schema: {type: object, required: [openapi]}}}

  /v1/servers/{server}/locality:
    get:
      operationId: show_server_locality
      x-limit: reading
      summary: The domains that a server is in
      parameters: [$ref: "#/components/parameters/server"]
      responses:
        "200":
          description: Its locality
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Resident"
                required: [opaque]
                properties:
                  opaque: {$ref: "#/components/schemas/Opaque"}
        default: {$ref: "#/components/responses/Error"}

  /v1/servers/{server}/explanation:
    get:
      operationId: explain_server
      x-limit: solving
      summary: The rules that bind a server, and why its boot or its latest move failed
      parameters: [$ref: "#/components/parameters/server"]
      responses:
        "200":
          description: For a server in any state
          content: {application/json: {schema: {$ref: "#/components/schemas/ServerExplanation"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/groups/{group}/locality:
    get:
      operationId: show_group_locality
      x-limit: reading
      summary: The domains of each member that has a host
      parameters: [$ref: "#/components/parameters/group"]
      responses:
        "200":
          description: The members, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [group, members, opaque]
                properties:
                  group: {$ref: "#/components/schemas/Uuid"}
                  members: {type: array, items: {$ref: "#/components/schemas/Resident"}}
                  opaque: {$ref: "#/components/schemas/Opaque"}
        default: {$ref: "#/components/responses/Error"}

  /v1/groups/{group}/rules:
    get:
      operationId: show_group_rules
      x-limit: reading
      summary: A group's rules, where each came from, and whether it holds
      parameters: [$ref: "#/components/parameters/group"]
      responses: &rules
        "200":
          description: The rules in force, with the group's Nova policy first
          content:
            application/json:
              schema:
                type: object
                required: [group, rules, invalid, enforced]
                properties:
                  group: {$ref: "#/components/schemas/Uuid"}
                  rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
                  invalid:
                    description: Stored keys that are skipped, as when their level is gone
                    type: array
                    items:
                      type: object
                      required: [key, reason]
                      properties: {key: {type: string}, reason: {type: string}}
                  enforced:
                    description: False if any scheduler is in shadow mode
                    type: boolean
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: set_group_rules
      x-limit: writing
      summary: Add or replace some of a group's stored rules. No server is moved.
      description: >-
        200 also if a rule is broken now. 400 if no group could grow under the rules. A
        LEVEL:in needs the policy rule holistic:hints:in.
      parameters: [$ref: "#/components/parameters/group"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rules]
              additionalProperties: false
              properties:
                rules:
                  description: 'As hints, with or without "holistic:": {"rack": "spread"}'
                  type: object
                  minProperties: 1
                  maxProperties: 100
                  propertyNames: {$ref: "#/components/schemas/Name"}
                  additionalProperties:
                    type: [string, integer, array]
                    maxLength: 4096
                    maxItems: 100
                    items: {$ref: "#/components/schemas/Value"}
      responses: *rules
    delete:
      operationId: unset_group_rules
      x-limit: writing
      summary: Remove some or all of a group's stored rules
      description: >-
        With no key it removes all, except a LEVEL:in if the caller lacks the policy rule
        holistic:hints:in. A valid key that is not stored is no error.
      parameters:
        - $ref: "#/components/parameters/group"
        - name: key
          in: query
          description: Such as rack or holistic:rack:min_domains. Repeat it for more.
          schema: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Name"}}
      responses: *rules

  /v1/dry-runs:
    post:
      operationId: dry_run
      x-limit: solving
      summary: Whether a request would fit. Nothing is claimed.
      requestBody: &request
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "200":
          description: The outcome, whether or not it fits
          content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/explanations:
    post:
      operationId: explain
      x-limit: solving
      summary: Why a request would not fit, and what would. Nothing is claimed.
      requestBody: *request
      responses:
        "200": {$ref: "#/components/responses/Explanation"}
        default: {$ref: "#/components/responses/Error"}

  /v1/servers/{server}/dry-runs:
    post:
      operationId: dry_run_move
      x-limit: solving
      summary: Whether the scheduler would move a server to a host. Nothing is claimed.
      description: For operators. 409 if a server has no host.
      parameters: [$ref: "#/components/parameters/server"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [host]
              additionalProperties: false
              properties:
                host: {$ref: "#/components/schemas/Name"}
                after:
                  description: >-
                    Servers that will move to this host first. They count for NUMA and
                    PCI fit only.
                  type: array
                  maxItems: 200
                  items: {$ref: "#/components/schemas/Uuid"}
                  default: []
      responses:
        "200":
          description: The outcome, whether or not it fits
          content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/eligible-hosts:
    post:
      operationId: list_eligible_hosts
      x-limit: solving
      summary: The hosts that pass Nova's prefilters, traits, aggregates and filters
      description: >-
        For operators. Room, groups, the same_host and different_host hints, a server's
        cell, and whether a host is up and enabled are left aside.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                servers:
                  description: Each is judged as for a move
                  type: array
                  maxItems: 1000
                  items: {$ref: "#/components/schemas/Uuid"}
                  default: []
                flavors:
                  description: Each is judged as for a boot
                  type: array
                  maxItems: 1000
                  items: {$ref: "#/components/schemas/Request"}
                  default: []
                segments:
                  description: Whether a host must be on the segments of routed networks
                  type: boolean
                  default: true
                limit:
                  description: The most kinds to give hosts for. 0 only sorts into kinds.
                  type: integer
                  minimum: 0
                  maximum: 2000
                  default: 2000
      responses:
        "200":
          description: Each server and flavor is in one kind, or else is left out
          content:
            application/json:
              schema:
                type: object
                required: [kinds, capacities, left_out]
                properties:
                  kinds: {type: array, items: {$ref: "#/components/schemas/Kind"}}
                  capacities:
                    description: Empty unless a NumInstances or IoOps filter is enabled
                    type: array
                    items:
                      type: object
                      required: [hosts, max_instances, max_io_ops]
                      properties:
                        hosts: {$ref: "#/components/schemas/Names"}
                        max_instances: {type: [integer, "null"]}
                        max_io_ops: {type: [integer, "null"]}
                  left_out:
                    type: array
                    items:
                      type: object
                      required: [reason]
                      properties:
                        server: {$ref: "#/components/schemas/Uuid"}
                        flavor: {type: integer, description: A position in the request}
                        cell: {type: string, description: Its hosts are in no answer}
                        reason: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/hypervisors:
    get:
      operationId: list_hypervisors
      x-limit: solving
      summary: All hypervisors, for a snapshot
      description: >-
        As Nova lists them, but with only id, hypervisor_hostname, hypervisor_type,
        hypervisor_version, state, status and the service's host.
      parameters: &paging
        - name: marker
          in: query
          description: The value of next in the page before
          schema:
            type: array
            maxItems: 1
            items: {type: string, pattern: "^[0-9a-zA-Z-]{1,36}(:[0-9]{1,18})?$"}
        - name: limit
          in: query
          description: The most entries, from 1 to the default of 1000
          schema:
            type: array
            maxItems: 1
            items: {type: string, pattern: "^([1-9][0-9]{0,2}|1000)$"}
      responses:
        "200":
          description: A page. It may be short or empty, and yet not be the last.
          content:
            application/json:
              schema:
                type: object
                required: [hypervisors, next]
                properties:
                  hypervisors: {type: array, items: {type: object, required: [id]}}
                  next: {type: [string, "null"], description: Null after the last page}
        default: {$ref: "#/components/responses/Error"}

  /v1/servers:
    get:
      operationId: list_servers
      x-limit: solving
      summary: Every project's servers, for a snapshot
      description: >-
        As Nova lists them at 2.100, but with only id, name, created, status, tenant_id,
        user_id, flavor, the image's id, locked, the metadata that turns rebalancing off,
        pinned_availability_zone, scheduler_hints, the host, the hypervisor and the task
        state. A server may be listed twice, and a hint may name a deleted group.
      parameters: *paging
      responses:
        "200":
          description: A page. It may be short or empty, and yet not be the last.
          content:
            application/json:
              schema:
                type: object
                required: [servers, next]
                properties:
                  servers: {type: array, items: {type: object, required: [id]}}
                  next: {type: [string, "null"], description: Null after the last page}
        default: {$ref: "#/components/responses/Error"}

  /v1/groups:
    get:
      operationId: list_groups
      x-limit: solving
      summary: Every project's server groups, for a snapshot
      description: >-
        As Nova lists them at 2.100, but without user_id, and with any deleted members
        that have not been archived.
      parameters: *paging
      responses:
        "200":
          description: A page. It may be short or empty, and yet not be the last.
          content:
            application/json:
              schema:
                type: object
                required: [groups, next]
                properties:
                  groups: {type: array, items: {type: object, required: [id]}}
                  next: {type: [string, "null"], description: Null after the last page}
        default: {$ref: "#/components/responses/Error"}

  /v1/vendordata:
    post:
      operationId: vendordata
      x-limit: none
      summary: A guest's locality and its group's, for Nova's dynamic vendordata
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [instance-id]
              properties:
                instance-id: {$ref: "#/components/schemas/Uuid"}
      responses:
        "200":
          description: Always with opaque ids
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Resident"
                required: [members]
                properties:
                  members:
                    type: array
                    items:
                      $ref: "#/components/schemas/Resident"
                      required: [hostname, addresses]
                      properties:
                        hostname: {type: [string, "null"]}
                        addresses: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /v1/settings:
    get:
      operationId: show_settings
      x-limit: reading
      summary: What the operator's commands need to judge a cloud as the scheduler does
      responses:
        "200":
          description: The settings
          content:
            application/json:
              schema:
                type: object
                required: [levels, default_rules]
                properties:
                  mode:
                    description: shadow if any scheduler is in shadow mode
                    type: string
                    enum: [active, shadow]
                  shadow_schedulers:
                    description: The hosts whose schedulers are in shadow mode
                    type: array
                    items: {type: string}
                  levels: {type: array, items: {type: string}}
                  default_rules: {type: array, items: {type: string}}
                  scheduler:
                    description: >-
                      The [holistic] options that bear on decisions, and Nova's
                      cross_az_attach and enabled_filters, by their own names
                    type: object
                  cross_az_attach: {type: boolean}
                  skip_hypervisor_version_check_on_lm: {type: boolean}
                  report_interval: {type: integer, description: 0 if services send no heartbeats}
                  policies:
                    description: The Datalog files that are in force
                    type: array
                    items:
                      type: object
                      required: [file, text]
                      properties: {file: {type: string}, text: {type: string}}
                  usage:
                    description: The usage_source, usage_url and usage_max_age options
                    type: object
                  cells:
                    description: The hosts of each cell, if there are several or one is disabled
                    type: object
                    additionalProperties: {type: array, items: {type: string}}
                  disabled_cells:
                    description: The cells that take no new servers
                    type: array
                    items: {$ref: "#/components/schemas/Uuid"}
                  stored_groups:
                    description: By id, the groups that have stored rules or partitions
                    type: object
                    additionalProperties:
                      type: object
                      required: [rules, partitions]
                      properties:
                        rules:
                          description: As hints
                          type: object
                          additionalProperties: {type: string}
                        partitions:
                          description: By server. Deleted servers may be among them.
                          type: object
                          additionalProperties: {type: string}
                  ties:
                    description: Patterns' rules across roles, as in a cloud file
                    type: array
                    items: {type: object}
                  held_addresses:
                    description: >-
                      By routed network and then by host, the addresses that holds will take
                    type: object
                    additionalProperties:
                      type: object
                      additionalProperties: {type: integer}
                  holds:
                    description: The consumers in Placement that hold room for patterns
                    type: array
                    items: {$ref: "#/components/schemas/Uuid"}
        default: {$ref: "#/components/responses/Error"}

  /v1/patterns/schema:
    get:
      operationId: show_pattern_schema
      summary: The JSON Schema of patterns
      security: []
      responses:
        "200":
          description: The schema
          content: {application/json: {schema: {type: object, required: [properties]}}}

  /v1/pattern-plans:
    post:
      operationId: plan_pattern
      x-files: true
      x-limit: solving
      summary: Where a pattern would go. Nothing is held or made.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties: &file
                text: {type: string, description: "A pattern or a Heat template, as YAML or JSON"}
                file: {$ref: "#/components/schemas/Name", default: pattern, description: For messages}
                parameters: &parameters
                  type: object
                  description: Of a Heat template. Only those that placement reads are stored.
                  additionalProperties: {type: string}
                  default: {}
                files: &files
                  type: object
                  description: >-
                    As in Heat's API. The text of each get_file, nested template and
                    environment, by the exact name that refers to it. No path or URL is opened.
                  propertyNames: {minLength: 1}
                  additionalProperties: {type: string}
                  default: {}
                environment: &environment
                  type: object
                  description: Of its parameters, only those that placement reads are stored
                  default: {}
                environment_files: &environment_files
                  type: array
                  description: Names in files. They are merged over environment, in this order.
                  items: {type: string, minLength: 1}
                  uniqueItems: true
                  default: []
      responses:
        "200":
          description: The plan, whether or not it fits
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Places"
                required: [fits, reason]
                properties:
                  fits: {type: boolean}
                  reason: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Error"}

  /v1/patterns:
    get:
      operationId: list_patterns
      x-limit: heat
      summary: The project's patterns; for operators, everyone's
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: object
                required: [patterns]
                properties:
                  patterns: {type: array, items: {$ref: "#/components/schemas/Summary"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: create_pattern
      x-files: true
      x-limit: solving
      summary: Hold room for a pattern, and give it to Heat
      description: 409 if it does not fit. Nothing has then been made.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties:
                <<: *file
                deploy: {type: boolean, default: true, description: Or else only hold}
                keep_failed: &keep {type: boolean, default: false}
                timeout_mins: &timeout
                  type: integer
                  description: After so many minutes Heat fails a stack that is not complete
                  minimum: 1
                  maximum: 43200
                  default: 1440
      responses: &pattern
        "200":
          description: The pattern
          content: {application/json: {schema: {$ref: "#/components/schemas/Pattern"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/patterns/{pattern}:
    get:
      operationId: show_pattern
      x-limit: heat
      summary: A pattern's places and progress
      parameters: [$ref: "#/components/parameters/pattern"]
      responses: *pattern
    delete:
      operationId: delete_pattern
      x-limit: heat
      summary: Release its holds, and begin to delete its stack
      parameters: [$ref: "#/components/parameters/pattern"]
      responses:
        "200":
          description: It is shown until its stack is gone
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/patterns/{pattern}/deployment:
    post:
      operationId: deploy_pattern
      x-files: true
      x-limit: heat
      summary: Give a pattern that is only held to Heat
      parameters: [$ref: "#/components/parameters/pattern"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                parameters: *parameters
                files: *files
                environment: *environment
                environment_files: *environment_files
                keep_failed: *keep
                timeout_mins: *timeout
      responses: *pattern

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-Auth-Token}

  parameters:
    server: {name: server, in: path, required: true, schema: {$ref: "#/components/schemas/Uuid"}}
    group: {name: group, in: path, required: true, schema: {$ref: "#/components/schemas/Uuid"}}
    pattern: {name: pattern, in: path, required: true, schema: {$ref: "#/components/schemas/Uuid"}}

  responses:
    Explanation:
      description: The outcome, whether or not it fits
      content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}
    Error:
      description: >-
        400 a bad body; 401 no valid token; 403 not allowed; 404 no such thing, or
        another project's; 413 too large; 429 the project has too many requests of this
        x-limit open; 502 another service refused; 503 it, or the scheduler, gave no
        answer or is overloaded, or the store cannot be used.
      headers:
        Retry-After:
          description: With 429 and 503, the seconds to wait
          schema: {type: integer}
      content:
        application/json:
          schema:
            type: object
            required: [errors]
            properties:
              errors:
                type: array
                items:
                  type: object
                  required: [status, title, detail, request_id]
                  properties:
                    status: {type: integer}
                    title: {type: string}
                    detail: {type: string}
                    request_id: {type: string}

  schemas:
    Uuid:
      type: string
      maxLength: 36
      pattern: "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
    Name: {type: string, minLength: 1, maxLength: 255}
    Names: {type: array, items: {type: string}}
    Value: {type: string, maxLength: 4096}
    Opaque:
      type: boolean
      description: Whether the domains are ids of this project's, and not their names

    Resident:
      type: object
      required: [server, locality]
      properties:
        server: {$ref: "#/components/schemas/Uuid"}
        locality: {$ref: "#/components/schemas/Locality"}
        partition:
          type: [string, "null"]
          description: >-
            Null if it has none. It is left out while the store cannot be read.

    Locality:
      type: [object, "null"]
      description: >-
        The domain at each level, or null where the host is unlabelled. Null as a whole
        if the server has no host.
      additionalProperties: {type: [string, "null"]}

    Places:
      type: object
      required: [servers, not_held, volumes, opaque]
      properties:
        opaque: {$ref: "#/components/schemas/Opaque"}
        servers:
          type: array
          items:
            type: object
            required: [name, role, locality]
            properties:
              name: {type: string}
              role: {type: string}
              id: {type: [string, "null"], description: Once it is built}
              held: {type: boolean}
              partition: {type: [string, "null"], description: If its group has partitions}
              locality: {$ref: "#/components/schemas/Locality"}
        not_held:
          type: array
          description: A template's servers that cannot be known in advance. Nova places them.
          items:
            type: object
            required: [name, count, reason, file, line]
            properties:
              name: {type: string, description: Its path through the nested stacks}
              count: {type: [integer, "null"], description: Null if that is not known either}
              reason: {type: string}
              file: {type: string}
              line: {type: [integer, "null"]}
        volumes:
          type: array
          description: Those whose pool is chosen here, and not by Cinder
          items:
            type: object
            required: [name, server, size, locality]
            properties:
              name: {type: string}
              server: {type: string}
              size: {type: integer}
              locality: {$ref: "#/components/schemas/Locality"}
        traffic:
          type: object
          description: By level, the Mbps that the plan sends from one domain to another
          additionalProperties: {type: number}

    Summary:
      type: object
      required: [id, name, project, status, reason, stack, created_at, holds_expire_at]
      properties:
        id: {$ref: "#/components/schemas/Uuid"}
        name: {type: string}
        project: {type: string}
        status: {enum: [HELD, DEPLOYING, DEPLOYED, FAILED, DELETING]}
        reason: {type: [string, "null"], description: Why it failed}
        stack: {type: [string, "null"], description: Its name in Heat}
        created_at: {type: string}
        holds_expire_at: {type: [string, "null"]}

    Pattern:
      allOf:
        - $ref: "#/components/schemas/Summary"
        - $ref: "#/components/schemas/Places"
      required: [components]
      properties:
        template: {type: string, description: "While it is HELD, for its own project"}
        files: {type: object, description: With the template, additionalProperties: {type: string}}
        environment:
          type: object
          description: With the template. It has only the parameters that placement read.
        unstored_parameters:
          type: array
          description: With the template. These were given values that it lacks.
          items: {type: string}
        components:
          type: array
          items:
            type: object
            required: [name, status, done, servers]
            properties:
              name: {type: string}
              status: {enum: [waiting, running, complete, failed]}
              done: {type: integer, description: The servers on which it has run}
              servers: {type: integer}

    Rule:
      type: object
      required: [rule, level, source, server, hard, holds]
      properties:
        rule: {type: string}
        level: {type: string}
        source: {enum: [policy, stored, hint, flavor, default, other_server, request, pattern, project, datalog]}
        server: {type: [string, "null"], description: The oldest member that states it}
        hard: {type: boolean}
        holds:
          type: [boolean, "null"]
          description: Null for a wish, or if it cannot be told now
        note: {type: [string, "null"], description: Why it cannot be told}
        moves:
          type: [integer, "null"]
          description: >-
            At least so many servers must move to mend it. Null for a tenant if the rule
            has a number that the operator chose.
        detail: {type: [string, "null"], description: For operators. How it is broken.}
        repair:
          type: [string, "null"]
          description: For operators. The command that plans those moves.

    Request:
      type: object
      required: [flavor]
      additionalProperties: false
      properties:
        flavor: {$ref: "#/components/schemas/Name", description: An id or a name}
        count: {type: integer, minimum: 1, maximum: 1000, default: 1}
        hints:
          type: object
          description: As for a boot. "group" names a group that exists.
          maxProperties: 100
          propertyNames: {$ref: "#/components/schemas/Name"}
          additionalProperties:
            anyOf:
              - $ref: "#/components/schemas/Value"
              - {type: array, minItems: 1, maxItems: 100, items: {$ref: "#/components/schemas/Value"}}
        policy:
          description: Of a new, empty group
          enum: [affinity, anti-affinity, soft-affinity, soft-anti-affinity]
        max_server_per_host: {type: integer, minimum: 1, maximum: 100000}
        availability_zone: {$ref: "#/components/schemas/Name"}
        image_id: {$ref: "#/components/schemas/Uuid"}
        image_properties:
          type: object
          maxProperties: 256
          additionalProperties: {$ref: "#/components/schemas/Value"}
        boot_from_volume: {type: boolean, default: false}
        networks:
          type: array
          description: >-
            Each server gets a new port on each of these networks. By default it gets
            one on the project's only network, if there is just one.
          maxItems: 32
          items: {$ref: "#/components/schemas/Uuid"}
        project_id:
          $ref: "#/components/schemas/Name"
          description: By default the group's project, or else the caller's
        user_id:
          $ref: "#/components/schemas/Name"
          description: For policies; by default the caller

    Kind:
      type: object
      description: >-
        Servers or flavors that may use the same hosts. It has either hosts or excluded.
        If it has neither, this reply was full: ask about one of its servers again. A
        host that has several nodes is listed by the nodes' names.
      required: [id, servers, flavors]
      properties:
        id: {type: string, description: The same in every reply}
        servers: {type: array, items: {$ref: "#/components/schemas/Uuid"}}
        flavors: {type: array, items: {type: integer}, description: Positions in the request}
        hosts: {$ref: "#/components/schemas/Names", description: Only these are eligible}
        excluded: {$ref: "#/components/schemas/Names", description: All but these are}
        needs_dry_run:
          type: boolean
          description: It also needs NUMA, PCI or child providers to fit, which is not judged
        not_evacuable:
          type: string
          description: >-
            Why Nova's API refuses to evacuate these servers, if it does. A TPM is
            noticed only in a kind whose hosts are given.

    Outcome:
      type: object
      required: [fits, reason]
      properties:
        fits:
          type: [boolean, "null"]
          description: Null only in the explanation of a server, if no failure was tried again
        reason: {type: [string, "null"], description: The fault that a boot would get}
        hosts: {type: array, items: {type: string}, description: For operators}

    Explanation:
      $ref: "#/components/schemas/Outcome"
      required: [conflict, suggestions]
      properties:
        conflict:
          type: array
          items: {type: string}
          description: A minimal set of rules under which it does not fit
        suggestions:
          type: array
          description: >-
            Changes of one thing each, which were solved and fit. Operators may also get
            make_room, a command that looks for moves.
          items:
            type: object
            required: [key, text]
            properties:
              key: {type: string}
              text: {type: string}
              value: {type: [integer, string, "null"], description: For operators}
        stages:
          type: array
          description: For operators. The hosts that each stage removed.
          items:
            type: object
            required: [stage, removed, left]
            properties:
              stage: {type: string}
              removed: {type: integer}
              left: {type: integer}
              rules:
                description: In the last stage. A host counts for the first that removes it.
                type: array
                items:
                  type: object
                  required: [rule, removed]
                  properties: {rule: {type: string}, removed: {type: integer}}
        destinations:
          description: For operators, and one server. The hosts that are left.
          type: object
          required: [count, hosts]
          properties:
            count: {type: integer}
            hosts: {$ref: "#/components/schemas/Names", description: "Up to ten, best first"}
            reason: {type: [string, "null"], description: Why a move would find none}
        detail: {type: [string, "null"], description: For operators. As in the log.}

    ServerExplanation:
      $ref: "#/components/schemas/Explanation"
      required: [status, partition, rules, failure, tried]
      properties:
        status: {type: string, description: As in Nova. UNKNOWN if its cell is down.}
        host: {type: [string, "null"], description: For operators}
        partition: {type: [string, "null"]}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
        tried:
          description: What the dry run tried, if there was one
          enum: [boot, move, resize, unshelve, null]
        failure:
          description: Its latest move, if that failed
          type: [object, "null"]
          required: [action, request_id, started_at, cause]
          properties:
            action: {enum: [live-migration, migrate, resize, evacuate, unshelve]}
            request_id: {type: string}
            started_at: {type: string}
            cause: {type: [string, "null"], description: Null for a tenant if an admin asked}
            destination: {type: [string, "null"], description: For operators}
            messages: {$ref: "#/components/schemas/Names", description: For operators. Nova's own.}
