package trial

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Room is a critical section that notices when it is overfull.
type Room struct{ taken atomic.Int64 }

// Visit takes up so many of the room's places for a moment: a writer takes them all.
func (r *Room) Visit(places, capacity int) error {
	return r.occupy(places, capacity, runtime.Gosched) // lets a wrongly admitted goroutine in
}

// Stay takes up one place for a time.
func (r *Room) Stay(d time.Duration, capacity int) error {
	return r.occupy(1, capacity, func() { time.Sleep(d) })
}

func (r *Room) occupy(places, capacity int, wait func()) error {
	fits := r.taken.Add(int64(places)) <= int64(capacity)
	wait()
	r.taken.Add(int64(-places))
	if !fits {
		return errors.New("too many holders at once")
	}
	return nil
}

// Fence refuses tokens that do not increase, as a fenced resource would.
type Fence struct{ last atomic.Int64 }

// Pass presents the token of an exclusive hold.
func (f *Fence) Pass(token int64) error {
	if last := f.last.Swap(token); token <= last {
		return fmt.Errorf("token %d came after %d", token, last)
	}
	return nil
}

// Distinct collects numbers while the clock runs, and looks for repeats afterwards.
type Distinct struct {
	mu      sync.Mutex
	numbers []int64
}

// Add records a number.
func (d *Distinct) Add(number int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.numbers = append(d.numbers, number)
}

// Verify returns how many numbers there are, or an error if one came twice.
func (d *Distinct) Verify() (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	slices.Sort(d.numbers)
	for i := 1; i < len(d.numbers); i++ {
		if d.numbers[i] == d.numbers[i-1] {
			return 0, fmt.Errorf("%d came twice", d.numbers[i])
		}
	}
	return len(d.numbers), nil
}

// Payload returns 100 bytes that carry a number.
func Payload(number int64) []byte {
	payload := make([]byte, 100)
	binary.BigEndian.PutUint64(payload, uint64(number))
	return payload
}

// Number returns the number in a Payload.
func Number(payload []byte) int64 { return int64(binary.BigEndian.Uint64(payload)) }
