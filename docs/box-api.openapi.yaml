openapi: 3.1.0
info:
  title: Boxgate box-api
  version: 0.1.0
  description: >-
    Read-only lookups, signed with SSH keys. Identity `X` or `operator-X` reads agent X's slice;
    fleet readers and humans read every slice. Rows come from the operator's backend, and may have
    more fields than are listed here.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://dev.localhost:4000
    description: boxgate dev
security:
  - {identity: [], timestamp: [], nonce: [], signature: []}
  - session: []
paths:
  /api/box/fleet:
    get:
      operationId: fleet
      summary: Fleet status
      parameters:
        - $ref: "#/components/parameters/agent"
      responses:
        "200":
          description: The rows in scope.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Fleet"}
        default: {$ref: "#/components/responses/Error"}
  /api/box/threads:
    get:
      operationId: threads
      summary: One agent's threads
      description: Fleet readers and humans must give `agent`.
      parameters:
        - $ref: "#/components/parameters/agent"
      responses:
        "200":
          description: The agent's threads.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Threads"}
        default: {$ref: "#/components/responses/Error"}
  /api/box/unread:
    get:
      operationId: unread
      summary: Unread and activity counts
      parameters:
        - $ref: "#/components/parameters/agent"
      responses:
        "200":
          description: The rows in scope.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Unread"}
        default: {$ref: "#/components/responses/Error"}
  /api/box/dm/log:
    get:
      operationId: dmLog
      summary: The latest messages from or to an agent
      parameters:
        - $ref: "#/components/parameters/agent"
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 100, default: 20}
      responses:
        "200":
          description: The last `limit` entries in scope, oldest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DmLog"}
        default: {$ref: "#/components/responses/Error"}
  /exec:
    post:
      operationId: exec
      summary: Call a named op
      security:
        - {identity: [], timestamp: [], nonce: [], signature: []}
      requestBody:
        required: true
        description: At most 64 KiB.
        content:
          application/json:
            schema:
              type: object
              required: [op]
              additionalProperties: false
              properties:
                op:
                  type: string
                  examples: [health.check, thread.list, fleet.unread, dm.log]
                args:
                  type: [object, "null"]
                  description: As listed by `GET /ops`. A null value counts as absent.
            example: {op: dm.log, args: {limit: 5}}
      responses:
        "200":
          description: For a built-in op, the body of its REST route.
          content:
            application/json:
              schema: {}
        default: {$ref: "#/components/responses/Error"}
  /ops:
    get:
      operationId: ops
      summary: List the named ops
      security: []
      responses:
        "200":
          description: The built-in ops, then the declared ones.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Ops"}
  /box:
    get:
      operationId: client
      summary: Download the shell client
      security: []
      responses:
        "200":
          description: A POSIX shell script.
          content:
            text/plain:
              schema: {type: string}
components:
  securitySchemes:
    identity:
      type: apiKey
      in: header
      name: X-Box-Identity
      description: A name that the allowed signers give to the key.
    timestamp:
      type: apiKey
      in: header
      name: X-Box-Timestamp
      description: Unix seconds, within 300 of the server's clock.
    nonce:
      type: apiKey
      in: header
      name: X-Box-Nonce
      description: 16 to 128 random hex digits, used once.
    signature:
      type: apiKey
      in: header
      name: X-Box-Signature
      description: >-
        Base64 of the output of `ssh-keygen -Y sign`. Under `/api/box`, sign
        `GET\n{path}\n{query pairs, sorted by key}\n{timestamp}\n{nonce}` in the namespace `box-api`.
        For `/exec`, sign `POST\n/exec\n{hex SHA-256 of the body}\n{timestamp}\n{nonce}` in the
        namespace `exec-constrained`.
    session:
      type: apiKey
      in: cookie
      name: ops_session
      description: For humans. Ignored when any `X-Box-*` header is present.
  parameters:
    agent:
      name: agent
      in: query
      description: Defaults to the signer's own name, or to the whole fleet for those who may read it.
      schema: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"}
  responses:
    Error:
      description: >-
        400 for a bad parameter, 401 for any fault of authentication, 403 out of scope, 405 for
        another method, 408 or 413 for a slow or large body, 502 or 504 for a failed or slow
        backend, and 503 when the request cannot be judged or queued now.
      headers:
        Retry-After:
          description: Seconds; sent with 503.
          schema: {type: integer}
      content:
        application/json:
          schema:
            type: object
            required: [ok, code, error]
            properties:
              ok: {const: false}
              code:
                enum: [BAD_REQUEST, UNAUTHORIZED, STALE_TIMESTAMP, NONCE_REUSED, FORBIDDEN, NOT_FOUND,
                  METHOD_NOT_ALLOWED, REQUEST_TIMEOUT, BODY_TOO_LARGE, BAD_GATEWAY, UNAVAILABLE,
                  GATEWAY_TIMEOUT]
              error: {type: string}
  schemas:
    Fleet:
      type: object
      required: [fleet]
      properties:
        ok: {type: boolean}
        fleet:
          type: array
          items:
            type: object
            properties:
              node: {type: string}
    Threads:
      type: object
      properties:
        ok: {type: boolean}
        threads:
          type: array
          items:
            type: object
            properties:
              agent: {type: string}
    Unread:
      type: object
      properties:
        ok: {type: boolean}
        nodes:
          type: array
          items:
            type: object
            properties:
              node: {type: string}
              unread: {type: integer}
              approval_pending: {type: boolean}
              title: {type: string}
              thread: {type: [string, "null"]}
    DmLog:
      type: object
      properties:
        ok: {type: boolean}
        entries: {$ref: "#/components/schemas/Entries"}
        dms:
          $ref: "#/components/schemas/Entries"
          description: The same list, under its older name.
    Entries:
      type: array
      items:
        type: object
        properties:
          type: {type: string}
          id: {type: string}
          agent: {type: string, description: The sender.}
          to: {type: string}
          target: {type: string}
          ts: {type: string, format: date-time}
    Ops:
      type: object
      required: [ok, ops]
      properties:
        ok: {const: true}
        ops:
          type: array
          items:
            type: object
            required: [name, description, side_effecting, args]
            properties:
              name: {type: string}
              description: {type: string}
              side_effecting: {const: false}
              args:
                type: array
                items:
                  type: object
                  required: [name, type, required]
                  properties:
                    name: {type: string}
                    type: {enum: [string, integer, boolean]}
                    required: {type: boolean}
                    min: {type: integer}
                    max: {type: integer}
                    default: {type: integer}
