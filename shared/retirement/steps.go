package retirement

import "context"

// step names one read or one change that a decision can ask for. A pass runs each at most once.
type step string

// The reads.
const (
	readInstance  step = "readInstance"
	findNode      step = "findNode"
	readGroup     step = "readGroup"
	rereadGroup   step = "rereadGroup"
	readLedger    step = "readLedger"
	rereadLedger  step = "rereadLedger"
	readNodes     step = "readNodes"
	rereadNodes   step = "rereadNodes"
	readLaunches  step = "readLaunches"
	readCapacity  step = "readCapacity"
	readMoving    step = "readMoving"
	readRoom      step = "readRoom"
	readNodeGroup step = "readNodeGroup"
	readShortfall step = "readShortfall"
	confirmDue    step = "confirmDue"
	rehearse      step = "rehearse"
	awaitStandby  step = "awaitStandby"
)

// The changes to Drover's own table.
const (
	dropContradicted step = "dropContradicted"
	noteNotice       step = "noteNotice"
	noteUrgent       step = "noteUrgent"
	noteAdvised      step = "noteAdvised"
	noteLostTag      step = "noteLostTag"
	noteReplacement  step = "noteReplacement"
	noteMissed       step = "noteMissed"
	noteReleased     step = "noteReleased"
	noteUnrecovered  step = "noteUnrecovered"
	followWorkloads  step = "followWorkloads"
	checkRecovery    step = "checkRecovery"
	findReplacement  step = "findReplacement"
	keepStandby      step = "keepStandby"
	forgetHook       step = "forgetHook"
	joinQueue        step = "joinQueue"
	renewSlot        step = "renewSlot"
	leaveQueue       step = "leaveQueue"
	makeDue          step = "makeDue"
	beginWork        step = "beginWork"
	postpone         step = "postpone"
	resetWork        step = "resetWork"
	resetTimers      step = "resetTimers"
	closeRecord      step = "closeRecord"
)

// The changes to Kubernetes and to the group.
const (
	taintNode          step = "taintNode"
	drainNode          step = "drainNode"
	drainUrgently      step = "drainUrgently"
	releaseNode        step = "releaseNode"
	giveBackPods       step = "giveBackPods"
	undoIfWithdrawn    step = "undoIfWithdrawn"
	removeDeadNode     step = "removeDeadNode"
	protectReplacement step = "protectReplacement"
	unprotectNodes     step = "unprotectNodes"
	surge              step = "surge"
	surgeUrgently      step = "surgeUrgently"
	levelZones         step = "levelZones"
	leaveStandby       step = "leaveStandby"
	returnSurge        step = "returnSurge"
	enterStandby       step = "enterStandby"
	requestStandby     step = "requestStandby"
	terminate          step = "terminate"
	releaseHook        step = "releaseHook"
	releaseLateHook    step = "releaseLateHook"
)

// actions has the method that carries out each step.
var actions = map[step]func(*pass, context.Context) error{
	readInstance: (*pass).readInstance, findNode: (*pass).findNode, confirmDue: (*pass).confirmDue,
	readGroup: (*pass).readGroup, rereadGroup: (*pass).readGroup,
	readLedger: (*pass).readLedger, rereadLedger: (*pass).readLedger,
	readNodes: (*pass).readNodes, rereadNodes: (*pass).readNodes,
	readLaunches: (*pass).readLaunches, rehearse: (*pass).rehearse, awaitStandby: (*pass).awaitStandby,
	readCapacity: (*pass).readCapacity, readMoving: (*pass).readMoving, readRoom: (*pass).readRoom,
	readNodeGroup: (*pass).readNodeGroup, readShortfall: (*pass).readShortfall,

	noteNotice: (*pass).noteNotice, noteUrgent: (*pass).noteUrgent, noteAdvised: (*pass).noteAdvised, noteLostTag: (*pass).noteLostTag,
	noteReplacement: (*pass).noteReplacement, noteMissed: (*pass).noteMissed, noteReleased: (*pass).noteReleased,
	joinQueue: (*pass).joinQueue, renewSlot: (*pass).renewSlot, leaveQueue: (*pass).leaveQueue, makeDue: (*pass).makeDue,
	dropContradicted: (*pass).dropContradicted, beginWork: (*pass).beginWork, postpone: (*pass).postpone,
	resetWork: (*pass).resetWork, resetTimers: (*pass).resetTimers, closeRecord: (*pass).closeRecord,
	followWorkloads: (*pass).followWorkloads, checkRecovery: (*pass).followWorkloads, noteUnrecovered: (*pass).noteUnrecovered,
	findReplacement: (*pass).findReplacement, keepStandby: (*pass).keepStandby,

	taintNode: (*pass).taintNode, drainNode: (*pass).drainNode, drainUrgently: (*pass).drainUrgently,
	releaseNode: (*pass).releaseNode, undoIfWithdrawn: (*pass).undoIfWithdrawn, removeDeadNode: (*pass).removeDeadNode,
	protectReplacement: (*pass).protectReplacement, unprotectNodes: (*pass).unprotectNodes,
	giveBackPods: (*pass).giveBackPods, leaveStandby: (*pass).leaveStandby, levelZones: (*pass).levelZones,
	surge: (*pass).surge, surgeUrgently: (*pass).surgeUrgently, returnSurge: (*pass).returnSurge,
	enterStandby: (*pass).enterStandby, requestStandby: (*pass).requestStandby, terminate: (*pass).terminate,
	releaseHook: (*pass).releaseHook, releaseLateHook: (*pass).releaseHook, forgetHook: (*pass).forgetHook,
}

// slow lists the steps that watch for seconds. What they wait for goes into the status before they start.
var slow = map[step]bool{drainNode: true, drainUrgently: true, enterStandby: true, awaitStandby: true, removeDeadNode: true}
