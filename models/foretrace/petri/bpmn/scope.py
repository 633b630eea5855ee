"""Translation of one BPMN scope (a process or subprocess) to guarded transitions.

Each sequence flow has a place, and each node has a place for each of its states:

- ready: the node has received a token.
- active: the activity is executing.
- ran: one iteration of the activity has completed, and a loop may repeat it.
- done: the node has completed, and its outgoing flows have no token yet.
- armed: the non-interrupting boundary event has not fired yet.

The sort order of place ids breaks ties in `NetBuilder.build_net`, so their text affects place indices.
"""

import itertools
from collections import defaultdict

from foretrace.petri.bpmn import branching
from foretrace.petri.bpmn.builder import GuardedNetBuilder
from foretrace.petri.bpmn.elements import EventTrigger, FlowNode, parse_reference, read_boolean_attribute
from foretrace.petri.bpmn.guarded_net import GuardedTransition, PlaceSet
from foretrace.petri.net import check_node_count

UNSUPPORTED_NODE_KINDS = ("complexGateway", "adHocSubProcess")
PROPAGATED_TRIGGER_KINDS = ("error", "escalation", "cancel")  # thrown in a scope and caught by an enclosing scope


class ScopeTranslator:
    """Translates one use of a process or subprocess. The ids of its places start with `prefix`.

    `host` is the activity of `parent` that runs this scope. Both are None for a pool.
    """

    def __init__(
        self,
        builder: GuardedNetBuilder,
        nodes: list[FlowNode],
        prefix: str,
        parent: "ScopeTranslator | None",
        host: FlowNode | None,
    ) -> None:
        self.builder, self.nodes, self.prefix, self.parent, self.host = builder, nodes, prefix, parent, host
        self.add_transition = builder.add_transition
        self.running_place, self.ended_place = f"{prefix}running", f"{prefix}ended"
        self.uninterrupted_place = f"{prefix}uninterrupted"
        self.event_subprocesses = [node for node in nodes if node.is_event_subprocess]
        # End events just consume their tokens, unless a parent or an event subprocess depends on the scope's state.
        self.tracks_completion = bool(parent or self.event_subprocesses)
        self.inner_scopes: dict[FlowNode, ScopeTranslator] = {}
        self.flow_places = {
            flow: f"{prefix}arrow {index}"
            for index, flow in enumerate(flow for node in nodes for flow in node.outgoing)
        }
        builder.node_by_place |= {place: flow.target for flow, place in self.flow_places.items()}
        self.local_places = {self.ended_place, self.uninterrupted_place, *self.flow_places.values()}
        for node in nodes:
            self._check_supported(node)
            self.local_places |= {self.get_place(node, state) for state in ("ready", "active", "ran", "done", "armed")}
            builder.node_by_place |= {self.get_place(node, state): node for state in ("ready", "active")}
            if (scope_element := builder.definitions.find_inner_scope(node)) is not None:
                inner_nodes = builder.definitions.get_nodes(scope_element)
                check_node_count(len(builder.node_by_place) // 5)
                self.inner_scopes[node] = ScopeTranslator(builder, inner_nodes, f"{prefix}{node.id}/", self, node)
        # Includes the places of all inner scopes, but not `self.running_place`.
        self.places: PlaceSet = frozenset(self.local_places).union(
            *({*scope.places, scope.running_place} for scope in self.inner_scopes.values())
        )

    def get_place(self, node: FlowNode, state: str) -> str:
        return f"{self.prefix}{node.id} {state}"

    def _check_supported(self, node: FlowNode) -> None:
        if node.kind in UNSUPPORTED_NODE_KINDS or node.element.get("eventGatewayType") == "Parallel":
            raise node.build_error("is not supported")
        if read_boolean_attribute(node.element, "isForCompensation", False) or node.find_trigger("compensate"):
            raise node.build_error("is part of a compensation, which is not supported")

    def translate_nodes(self) -> None:
        """Add the transitions of this scope and of its inner scopes to `builder`."""
        first_transition_index = len(self.builder.net.transitions)
        if not self.parent:
            self._add_pool_start()
        for node in self.nodes:
            if node.is_event_subprocess:
                self._translate_event_subprocess(node)
            elif node.is_activity:
                self._translate_activity(node)
            elif node.kind == "boundaryEvent":
                self._translate_boundary_event(node)
            elif node.kind.endswith("Event"):
                self._translate_event(node)
            elif node.kind != "inclusiveGateway":
                for flows in [node.incoming] if node.kind == "parallelGateway" else [[flow] for flow in node.incoming]:
                    if flows:
                        self.add_transition(
                            node, map(self.flow_places.__getitem__, flows), [self.get_place(node, "done")], [node.id]
                        )
            if not node.is_event_subprocess:
                self._translate_outgoing_flows(node)
        if self.tracks_completion:
            self._add_scope_completion()
        for node in self.nodes:
            if node.kind == "inclusiveGateway":
                self._translate_inclusive_join(node, self.builder.net.transitions[first_transition_index:])

    # Start and completion

    def build_start_markings(self) -> list[list[str]]:
        """Return the alternative markings in which the scope starts, each as a list of places."""
        start_events = [node for node in self.nodes if node.kind == "startEvent"]
        source_nodes = [
            node
            for node in self.nodes
            if not (node.incoming or node.is_event_subprocess or node.find_trigger("link"))
            and node.kind not in ("startEvent", "boundaryEvent")
        ]
        # In a scope with a start event, a node with no incoming sequence flow can be started only by a message. In a
        # scope without one, all such nodes start.
        started_nodes = [node for node in source_nodes if not start_events or node.id in self.builder.incoming_messages]
        self.builder.notes += [
            f"The {node} has no incoming sequence flow, so it never runs."
            for node in source_nodes
            if node not in started_nodes and (node.is_activity or node.outgoing)
        ]
        common_places = [self.get_place(node, "ready") for node in started_nodes]
        if self.tracks_completion:
            common_places.append(self.running_place)
        if self.event_subprocesses:
            common_places.append(self.uninterrupted_place)
        return [[self.get_place(event, "ready"), *common_places] for event in start_events] or [common_places]

    def _add_pool_start(self) -> None:
        """A pool whose start events all receive messages runs once per message. Any other pool runs once."""
        start_events = [node for node in self.nodes if node.kind == "startEvent"]
        if start_events and all(event.id in self.builder.incoming_messages for event in start_events):
            inhibitor_places = [self.running_place] if self.tracks_completion else []
            for event, start_marking in zip(start_events, self.build_start_markings(), strict=True):
                for message_place in self.builder.incoming_messages.pop(event.id):
                    self.add_transition(event, [message_place], start_marking, inhibitor_places=inhibitor_places)
        else:
            self.builder.net.initial_marking[start_place := f"{self.prefix}start"] = 1
            for start_marking in self.build_start_markings():
                self.add_transition(self.nodes[0], [start_place], start_marking)

    def _get_exit_places(self) -> list[str]:
        """Return the places of the parent scope that get a token when this scope completes."""
        if not (self.parent and self.host):
            return []
        if self.host.is_event_subprocess:
            return self.parent.get_end_places()
        return [self.parent.get_place(self.host, "ran")]

    def get_end_places(self) -> list[str]:
        """Return the places that get a token when a branch of this scope ends."""
        return [self.ended_place] if self.tracks_completion else []

    def _add_scope_completion(self) -> None:
        status_places = {self.ended_place, self.uninterrupted_place}
        node = self.host or self.nodes[0]
        self.add_transition(
            node,
            [self.running_place, self.ended_place],
            self._get_exit_places(),
            inhibitor_places=self.places - status_places,
            reset_places=status_places,
        )

    # Events and activities

    def _get_entry_places(self, node: FlowNode) -> list[str]:
        return [self.flow_places[flow] for flow in node.incoming] or [self.get_place(node, "ready")]

    def _get_message_alternatives(self, node: FlowNode) -> list[list[str]]:
        """Return the alternative lists of message places that `node` consumes. A node with no messages has [[]]."""
        return [[place] for place in self.builder.incoming_messages.get(node.id, ())] or [[]]

    def _get_outgoing_messages(self, node: FlowNode) -> tuple[list[str], list[str]]:
        """Return the places and the ids of the message flows that leave `node`."""
        messages = self.builder.outgoing_messages.get(node.id, [])
        return [place for place, _ in messages], [flow_id for _, flow_id in messages]

    def _translate_event(self, node: FlowNode) -> None:
        if node.name:
            self.builder.notes.append("BPMN events are silent: only tasks count as steps.")
        (sent_places, message_flow_ids), trigger = (
            self._get_outgoing_messages(node),
            node.find_trigger(*PROPAGATED_TRIGGER_KINDS),
        )
        is_throw_event = node.kind in ("endEvent", "intermediateThrowEvent")
        for entry_place, received_places in itertools.product(
            self._get_entry_places(node), self._get_message_alternatives(node)
        ):
            inputs, outputs, element_ids = (
                [entry_place, *received_places],
                [self.get_place(node, "done"), *sent_places],
                [node.id, *message_flow_ids],
            )
            if node.find_trigger("terminate"):
                self.add_transition(
                    node, inputs, [*self.get_end_places(), *sent_places], element_ids, reset_places=self.places
                )
            elif trigger and is_throw_event:
                self._propagate_trigger(node, trigger, inputs, outputs, element_ids)
            else:
                self.add_transition(node, inputs, outputs, element_ids)

    def _propagate_trigger(
        self, node: FlowNode, trigger: EventTrigger, inputs: list[str], outputs: list[str], element_ids: list[str]
    ) -> None:
        """Connect the throw event `node` to the innermost event that catches `trigger`.

        An uncaught error or cancellation terminates the pool. An uncaught escalation has no effect.
        """
        scope = self
        while True:
            for handler in scope.event_subprocesses:
                start_event = scope._get_start_event(handler)
                if _can_catch(start_event, trigger) and not self.prefix.startswith(scope.inner_scopes[handler].prefix):
                    return scope._trigger_event_subprocess(handler, inputs, outputs, element_ids)
            if not (scope.parent and scope.host):
                break
            for event in scope.parent._find_boundary_events(scope.host):
                if _can_catch(event, trigger):
                    return scope.parent._trigger_boundary_event(event, scope.host, inputs, outputs, element_ids)
            scope = scope.parent
        if trigger.kind == "escalation":
            self.add_transition(node, inputs, outputs, element_ids)
        else:
            self.add_transition(node, inputs, scope.get_end_places(), element_ids, reset_places=scope.places)
        return None

    def _has_matching_throw_event(self, catch_event: FlowNode) -> bool:
        """Return whether this scope throws what `catch_event` catches. If not, any task may raise it at any time."""
        throw_events = [node for node in self.nodes if node.kind in ("endEvent", "intermediateThrowEvent")]
        return any(
            (trigger := node.find_trigger(*PROPAGATED_TRIGGER_KINDS)) and _can_catch(catch_event, trigger)
            for node in throw_events
        ) or any(scope._has_matching_throw_event(catch_event) for scope in self.inner_scopes.values())

    def _find_boundary_events(self, host: FlowNode) -> list[FlowNode]:
        boundary_events = (node for node in self.nodes if node.kind == "boundaryEvent")
        return [node for node in boundary_events if parse_reference(node.element.get("attachedToRef")) == host.id]

    def _translate_activity(self, node: FlowNode) -> None:
        ready_place, active_place, ran_place, done_place = (
            self.get_place(node, state) for state in ("ready", "active", "ran", "done")
        )
        (sent_places, message_flow_ids), inner_scope = self._get_outgoing_messages(node), self.inner_scopes.get(node)
        # An activity that both sends and receives is a request and its response: it sends first and then waits.
        sent_on_start = sent_places if node.id in self.builder.incoming_messages else []
        sent_on_completion = [] if sent_on_start else sent_places
        armed_places = [
            self.get_place(event, "armed") for event in self._find_boundary_events(node) if self._is_one_shot(event)
        ]
        for flow in node.incoming:
            self.add_transition(node, [self.flow_places[flow]], [ready_place])
        self.add_transition(
            node, [ready_place] * node.read_quantity("startQuantity"), [active_place, *sent_on_start, *armed_places]
        )
        if inner_scope:
            for start_marking in inner_scope.build_start_markings():
                # The inhibitor arc allows one instance of the subprocess at a time.
                self.add_transition(
                    node, [active_place], start_marking, [node.id], inhibitor_places=[inner_scope.running_place]
                )
            inner_scope.translate_nodes()
        else:
            self._register_task(node)
        for received_places in self._get_message_alternatives(node):
            if inner_scope:
                self.add_transition(
                    node,
                    [ran_place, *received_places],
                    [done_place, *sent_on_completion],
                    message_flow_ids,
                    reset_places=armed_places,
                )
            else:
                self.add_transition(
                    node,
                    [active_place, *received_places],
                    [ran_place, *sent_on_completion],
                    [node.id, *message_flow_ids],
                    label=node.name or None,
                )
        if not inner_scope:
            self.add_transition(node, [ran_place], [done_place], reset_places=armed_places)
        self._translate_loop(node, active_place, ran_place)

    def _register_task(self, node: FlowNode) -> None:
        if not node.name:
            self.builder.notes.append("Tasks with no name are silent.")
            return
        self.builder.tasks_by_id[node.id] = node
        if not node.kind.lower().endswith("task"):
            self.builder.notes.append(f"The {node} has no content in the file, so it counts as one step.")

    def _translate_loop(self, node: FlowNode, active_place: str, ran_place: str) -> None:
        standard_loop, multi_instance_loop = (
            node.element.find(f"{{*}}{kind}LoopCharacteristics") for kind in ("standard", "multiInstance")
        )
        if standard_loop is None and multi_instance_loop is None:
            return
        inner_scope = self.inner_scopes.get(node)
        can_interleave = inner_scope and (
            sum(inner_node.is_activity for inner_node in inner_scope.nodes) > 1 or inner_scope.inner_scopes
        )
        if (
            multi_instance_loop is not None
            and not read_boolean_attribute(multi_instance_loop, "isSequential", False)
            and can_interleave
        ):
            raise node.build_error("runs several instances in parallel, which is not supported")
        self.add_transition(node, [ran_place], [active_place])
        if standard_loop is not None and read_boolean_attribute(standard_loop, "testBefore", False):
            self.add_transition(node, [active_place], [ran_place])
        if standard_loop is None or standard_loop.get("loopMaximum"):
            self.builder.notes.append(f"The {node} may repeat any number of times: its iteration count is ignored.")

    # Boundary events and event subprocesses

    def _find_isolated_branch(self, event: FlowNode) -> list[FlowNode] | None:
        """Return the nodes reachable from `event`, or None if a sequence flow from elsewhere enters one of them."""
        branch = [event]
        for node in branch:
            for successor in [*(flow.target for flow in node.outgoing), *self._find_boundary_events(node)]:
                branch += [successor] if successor not in branch else []
        return branch if all(flow.source in branch for node in branch for flow in node.incoming) else None

    def _is_one_shot(self, event: FlowNode) -> bool:
        """Return whether the boundary `event` is non-interrupting and fires at most once per run of its activity.

        That includes an event whose branch merges into the main flow, where its tokens would accumulate without bound.
        """
        can_repeat = (
            all(trigger.can_repeat for trigger in event.triggers) and self._find_isolated_branch(event) is not None
        )
        return not read_boolean_attribute(event.element, "cancelActivity", True) and not can_repeat

    def _translate_boundary_event(self, event: FlowNode) -> None:
        host = next((node for node in self.nodes if event in self._find_boundary_events(node)), None)
        if host is None or not host.is_activity:
            self.builder.notes.append(f"The {event} is not attached to an activity, so it never fires.")
        elif not (host in self.inner_scopes and self.inner_scopes[host]._has_matching_throw_event(event)):
            for received_places in self._get_message_alternatives(event):
                self._trigger_boundary_event(event, host, received_places, [], [])

    def _trigger_boundary_event(
        self, event: FlowNode, host: FlowNode, inputs: list[str], outputs: list[str], element_ids: list[str]
    ) -> None:
        """Add the transition that fires `event`. The three lists belong to the throw event or message, if any."""
        inner_scope, element_ids = self.inner_scopes.get(host), [*element_ids, event.id]
        busy_place, done_place = (
            inner_scope.running_place if inner_scope else self.get_place(host, "active"),
            self.get_place(event, "done"),
        )
        if read_boolean_attribute(event.element, "cancelActivity", True) or event.find_trigger("error", "cancel"):
            reset_places = {
                self.get_place(sibling, "armed")
                for sibling in self._find_boundary_events(host)
                if self._is_one_shot(sibling)
            }
            reset_places |= inner_scope.places if inner_scope else set()
            self.add_transition(
                event,
                [busy_place, *inputs],
                [done_place, *(place for place in outputs if place not in reset_places)],
                element_ids,
                reset_places=reset_places,
            )
        elif outputs:  # thrown inside the subprocess: it fires each time that the throw event is reached
            self.add_transition(event, inputs, [done_place, *outputs], element_ids)
        elif self._is_one_shot(event):
            self.add_transition(
                event, [busy_place, self.get_place(event, "armed"), *inputs], [busy_place, done_place], element_ids
            )
        else:
            self.builder.notes.append(f"The {event} may fire repeatedly, but only after its branch has completed.")
            self.add_transition(
                event,
                [busy_place, *inputs],
                [busy_place, done_place],
                element_ids,
                inhibitor_places=self._collect_places(self._find_isolated_branch(event) or []),
            )

    def _collect_places(self, nodes: list[FlowNode]) -> set[str]:
        """Return the places of `nodes`, of their outgoing flows and of their inner scopes."""
        places = {self.flow_places[flow] for node in nodes for flow in node.outgoing}
        places |= {self.get_place(node, state) for node in nodes for state in ("ready", "active", "ran", "done")}
        return places.union(
            *(
                {*self.inner_scopes[node].places, self.inner_scopes[node].running_place}
                for node in nodes
                if node in self.inner_scopes
            )
        )

    def _get_start_event(self, handler: FlowNode) -> FlowNode:
        start_events = (
            [node for node in self.inner_scopes[handler].nodes if node.kind == "startEvent"]
            if handler in self.inner_scopes
            else []
        )
        if len(start_events) != 1:
            raise handler.build_error("is an event subprocess, which needs exactly one start event")
        return start_events[0]

    def _translate_event_subprocess(self, handler: FlowNode) -> None:
        if not self.inner_scopes[handler].nodes:
            self.builder.notes.append(f"The {handler} has no content in the file, and is ignored.")
            return
        if not self._has_matching_throw_event(self._get_start_event(handler)):
            self._trigger_event_subprocess(handler, [], [], [])
        self.inner_scopes[handler].translate_nodes()

    def _trigger_event_subprocess(
        self, handler: FlowNode, inputs: list[str], outputs: list[str], element_ids: list[str]
    ) -> None:
        """Add the transition that starts `handler`. The three lists belong to the throw event, if any."""
        inner_scope, start_event = self.inner_scopes[handler], self._get_start_event(handler)
        (start_marking,), inputs, element_ids = (
            inner_scope.build_start_markings(),
            [self.uninterrupted_place, *inputs],
            [*element_ids, handler.id],
        )
        if read_boolean_attribute(start_event.element, "isInterrupting", True) or start_event.find_trigger("error"):
            self.add_transition(
                handler,
                inputs,
                [*start_marking, *(place for place in outputs if place not in self.places)],
                element_ids,
                reset_places=self.places,
            )
        else:
            self.add_transition(
                handler,
                inputs,
                [self.uninterrupted_place, *start_marking, *outputs],
                element_ids,
                inhibitor_places=[inner_scope.running_place],
            )

    # Splits and joins

    def _translate_outgoing_flows(self, node: FlowNode) -> None:
        done_place, token_count = self.get_place(node, "done"), node.read_quantity("completionQuantity")
        if not node.outgoing:
            # The end place is a Boolean flag, so the reset arc limits it to one token.
            self.add_transition(node, [done_place], self.get_end_places(), reset_places=self.get_end_places())
        for flows in branching.enumerate_splits(node) if node.outgoing else ():
            self.add_transition(
                node,
                [done_place],
                [self.flow_places[flow] for flow in flows] * token_count,
                [flow.id for flow in flows],
            )

    def _translate_inclusive_join(self, join: FlowNode, scope_transitions: list[GuardedTransition]) -> None:
        other_joins = [node for node in self.nodes if node.kind == "inclusiveGateway" and node is not join]
        predecessors: dict[str, set[str]] = defaultdict(
            set, {self.get_place(node, "done"): set(self._get_entry_places(node)) for node in other_joins}
        )
        for transition in scope_transitions:
            for place in transition.output_arcs - transition.input_arcs:
                predecessors[place] |= transition.input_arcs.keys() & self.places
        predecessors[self.get_place(join, "done")] = set()
        for marked_places, inhibitor_places in branching.enumerate_inclusive_joins(
            join, self._get_entry_places(join), predecessors
        ):
            self.add_transition(
                join, marked_places, [self.get_place(join, "done")], [join.id], inhibitor_places=inhibitor_places
            )


def _can_catch(catch_event: FlowNode, thrown_trigger: EventTrigger) -> bool:
    catch_trigger = catch_event.find_trigger(thrown_trigger.kind)
    return catch_trigger is not None and (
        catch_trigger.key == thrown_trigger.key or not catch_trigger.key or not thrown_trigger.key
    )
