// Package successor has a ReplicaSet start a pod's successor while the pod still serves, and undoes that.
//
// A pod without the label pod-template-hash leaves its ReplicaSet, which starts another, while its
// Services and PDBs still select it. Drover calls such a pod released. The package is not public API.
package successor

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/drover-fleet/drover/shared/node"
)

const (
	// HashLabel ties a Deployment's pod to its ReplicaSet.
	HashLabel = "pod-template-hash"
	// Marker is the key of a released pod's label, by which the sweep lists it, and of the annotation that holds its Release.
	Marker = "drover/released"
)

// argoOptions keep Argo CD from pruning a pod that has no owner, and from calling its application out of sync.
var argoOptions = map[string]string{
	"argocd.argoproj.io/sync-options":    "Prune=false",
	"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// Release is what a later pass needs to finish or undo a release. It is written in the same patch.
type Release struct {
	// Owner is the kind of work that released the pod.
	Owner      string    `json:"owner"`
	At         time.Time `json:"at"`
	Deployment string    `json:"deployment"`
	Hash       string    `json:"hash"`
	// Ready is how many pods of the Deployment were Ready, this one among them.
	Ready int `json:"ready"`
	// Found holds the values that Argo CD's annotations had.
	Found map[string]string `json:"found,omitempty"`
	// GaveUp is why the pod was given back in mid-drain, and Returned when. It is then not released again.
	GaveUp   string    `json:"gaveUp,omitempty"`
	Returned time.Time `json:"returned,omitzero"`
}

// Of returns the pod's Release, which is the zero value if it has none.
func Of(pod node.Pod) Release {
	text, marked := pod.Annotations[Marker]
	if !marked { // Most pods take this way, which allocates nothing.
		return Release{}
	}
	var r Release
	if json.Unmarshal([]byte(text), &r) != nil {
		return Release{}
	}
	return r
}

// Released reports whether Drover has taken the pod from its ReplicaSet, and has not given it back.
func Released(pod node.Pod) bool { return pod.Labels[HashLabel] == "" && Of(pod).Hash != "" }

// Patcher changes a pod's labels and annotations. It returns node.ErrConflict unless from is the pod as it is now.
type Patcher interface {
	PatchPod(ctx context.Context, from, to node.Pod) (node.Pod, error)
}

// Start releases the pod, so that its ReplicaSet starts a successor. It fills in r's Hash and Found.
func Start(ctx context.Context, api Patcher, pod node.Pod, r Release) (node.Pod, error) {
	next := unmarked(pod)
	r.Hash, r.Found = next.Labels[HashLabel], map[string]string{}
	delete(next.Labels, HashLabel)
	for key, option := range argoOptions {
		if found, ok := next.Annotations[key]; ok {
			r.Found[key], option = found, found+","+option
		}
		next.Annotations[key] = option
	}
	return api.PatchPod(ctx, pod, marked(next, r))
}

// GiveUp puts the pod's label back in mid-drain, and keeps the pod from being released again.
func GiveUp(ctx context.Context, api Patcher, pod node.Pod, reason string, now time.Time) (node.Pod, error) {
	r := Of(pod)
	r.GaveUp, r.Returned = reason, now
	return restore(ctx, api, pod, r)
}

// restore puts the pod's label back, so that its ReplicaSet adopts it. The marker stays, since the ReplicaSet may be deleted before it does.
func restore(ctx context.Context, api Patcher, pod node.Pod, r Release) (node.Pod, error) {
	next := editable(pod)
	next.Labels[HashLabel] = r.Hash
	return api.PatchPod(ctx, pod, marked(next, r))
}

func marked(pod node.Pod, r Release) node.Pod {
	encoded, _ := json.Marshal(r) // Plain values always encode.
	pod.Labels[Marker], pod.Annotations[Marker] = "true", string(encoded)
	return pod
}

// unmarked returns a copy of the pod without the marker, and with Argo CD's annotations as they were.
func unmarked(pod node.Pod) node.Pod {
	next, r := editable(pod), Of(pod)
	if r.Hash != "" {
		maps.DeleteFunc(next.Annotations, func(key, _ string) bool { return argoOptions[key] != "" })
		maps.Copy(next.Annotations, r.Found)
	}
	delete(next.Labels, Marker)
	delete(next.Annotations, Marker)
	return next
}

func editable(pod node.Pod) node.Pod {
	labels, annotations := map[string]string{}, map[string]string{}
	maps.Copy(labels, pod.Labels)
	maps.Copy(annotations, pod.Annotations)
	pod.Labels, pod.Annotations = labels, annotations
	return pod
}
