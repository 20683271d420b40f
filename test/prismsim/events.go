package prismsim

import (
	"context"
	"slices"
	"sync"
)

// EventType says what happened to a VM.
type EventType string

// What can happen to a VM. A VM whose creation fails has no events.
const (
	VMCreated    EventType = "Created"
	VMPoweredOn  EventType = "PoweredOn"
	VMAddressed  EventType = "Addressed"
	VMUpdated    EventType = "Updated"
	VMPoweredOff EventType = "PoweredOff"
	VMDeleted    EventType = "Deleted"
)

// Event is a change to a VM.
type Event struct {
	Type EventType
	VM   VM
	// Client is the user agent that asked. It is empty for a test's own meddling.
	Client string
}

type subscriber struct{ notify func(Event) }

type delivery struct {
	event Event
	to    []*subscriber
}

// notifier is guarded by Sim.mu.
type notifier struct {
	subscribers []*subscriber
	outbox      []delivery
	delivering  bool
}

func (s *Sim) emit(t EventType, v *vm, client string) {
	if len(s.subscribers) > 0 {
		s.outbox = append(s.outbox, delivery{Event{t, s.view(v), client}, s.subscribers})
	}
}

// deliver lets one goroutine at a time empty the outbox, so that events keep
// their order and a subscriber can call back into the simulator.
func (s *Sim) deliver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.delivering {
		return
	}
	s.delivering = true
	for len(s.outbox) > 0 {
		d := s.outbox[0]
		s.outbox = s.outbox[1:]
		s.mu.Unlock()
		for _, to := range d.to {
			to.notify(d.event)
		}
		s.mu.Lock()
	}
	s.delivering = false
}

// OnChange calls notify for each later change, in order and one at a time,
// until stop is called. It may call the simulator's methods, and should be quick.
func (s *Sim) OnChange(notify func(Event)) (stop func()) {
	defer s.enter()()
	return s.subscribe(&subscriber{notify})
}

func (s *Sim) subscribe(sub *subscriber) (stop func()) {
	s.subscribers = append(slices.Clip(s.subscribers), sub)
	return func() {
		defer s.enter()()
		s.subscribers = slices.DeleteFunc(slices.Clone(s.subscribers), func(o *subscriber) bool { return o == sub })
	}
}

// Watch sends VMAddressed for each VM that is running, then every change. A
// slow reader loses nothing. The channel closes when the context ends.
func (s *Sim) Watch(ctx context.Context) <-chan Event {
	var (
		mu    sync.Mutex
		queue []Event
		wake  = make(chan struct{}, 1)
	)
	push := func(e Event) {
		mu.Lock()
		queue = append(queue, e)
		mu.Unlock()
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	defer s.enter()()
	for _, v := range s.vms.where(func(v *vm) bool { return v.addressed }) {
		push(Event{Type: VMAddressed, VM: s.view(v), Client: v.CreatedBy})
	}
	stop := s.subscribe(&subscriber{push})

	events := make(chan Event)
	go func() {
		defer close(events)
		defer stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-wake:
			}
			mu.Lock()
			batch := queue
			queue = nil
			mu.Unlock()
			for _, e := range batch {
				select {
				case events <- e:
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return events
}
