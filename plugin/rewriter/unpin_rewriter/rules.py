"""Which rules to ask about an edge, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from . import (
    caches,
    closures,
    containers,
    peaks,
    tensors,
    variables,
    weak_containers,
    weak_references,
)
from .change import Change
from .edge import Edge

Rule = Callable[[Edge], Iterator[Change]]

# The rules that carry out each kind of advice. Only these can give a change that needs no trial.
BY_EDIT: dict[str, list[Rule]] = {
    "detach": [closures.capture_detached, tensors.detach, tensors.item, tensors.without_gradients],
    "write_without_graph": [tensors.detach, tensors.without_gradients],
    "copy_view": [tensors.copy_view],
    "save_for_backward": [tensors.save_for_backward, tensors.detach],
    "clear_grad": [tensors.clear_gradients],
    "capture_id": [closures.capture_id],
    "capture_less": [closures.capture_id, closures.capture_attributes],
    "clear_own_closure": [closures.clear_own_closure],
    "delete_local": [variables.delete_local],
    "drop_exception": [variables.drop_traceback, variables.clear_local_at_exit],
    "drop_traceback": [variables.drop_traceback],
    "default_to_none": [variables.default_to_none],
    "weaken_reference": [weak_references.proxy, weak_references.weak_property],
    "weaken_path_to_key": [weak_references.proxy, weak_references.weak_property],
    "weaken_callable": [weak_references.weak_method],
    "weaken_keys": [weak_containers.weak_keys],
    "cache_on_instance": [caches.cache_on_instance],
    "cache_plain_values": [caches.cache_on_instance],
    "limit_cache": [caches.limit_cache],
    "call_library": [containers.remove_hook],
    "release_variable": [peaks.release_variable],
    "release_attribute": [peaks.release_attribute],
    "clear_gradients_sooner": [peaks.clear_gradients_sooner],
    "skip_graph": [peaks.skip_graph],
    "clear_frames": [peaks.clear_frames],
}

# What else may remove such a reference, from the change that alters the program least.
BY_REFERENCE: dict[str, list[Rule]] = {
    "capture": [
        closures.capture_id,
        closures.clear_own_closure,
        closures.capture_attributes,
        closures.capture_detached,
        closures.capture_weakly,
    ],
    "local": [variables.clear_local_at_exit, variables.delete_local],
    "attribute": [
        caches.stop_memoizing,
        weak_references.weak_getter,
        weak_references.proxy,
        weak_references.weak_method,
        weak_references.weak_property,
        weak_references.weak_ingredient,
        tensors.copy_view,
    ],
    "entry": [
        caches.cache_on_instance,
        caches.remove_cache,
        weak_references.weak_getter,
        containers.remove_hook,
        containers.remove_at_likely_place,
        weak_containers.weak_keys,
        weak_containers.weak_values,
        weak_containers.weak_list,
        containers.remove_after_last_use,
        containers.take_when_returned,
        tensors.store_only_for_backward,
        containers.bound,
        caches.stop_memoizing,
        weak_references.weak_ingredient,
    ],
    "other": [weak_references.weak_getter, weak_references.weak_ingredient],
}

FIRST_AFTER_SURVEY: Rule = containers.remove_at_likely_place


def own_rules(edge: Edge) -> list[Rule]:
    return BY_EDIT.get(edge.edit, [])


def all_rules(edge: Edge) -> list[Rule]:
    rules = list(own_rules(edge))
    if edge.has_only_own_rules:
        return rules
    if edge.reference == "entry" and edge.is_dead:
        # In a cycle, an entry is no mistake; its way back to the container's owner is.
        rules += [weak_references.weak_getter, weak_references.weak_ingredient]
    return list(dict.fromkeys(rules + BY_REFERENCE.get(edge.reference, BY_REFERENCE["other"])))
