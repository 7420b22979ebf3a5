import java.util.concurrent.atomic.AtomicInteger;

/** A critical section that notices when it is overfull. */
final class Room {
    private final int capacity;
    private final AtomicInteger taken = new AtomicInteger();

    Room(int capacity) {
        this.capacity = capacity;
    }

    /** Takes up one place for a time. */
    void stay(long millis) throws InterruptedException {
        boolean fits = taken.incrementAndGet() <= capacity;
        Thread.sleep(millis);
        taken.decrementAndGet();
        Trial.check(fits, "too many holders at once");
    }

    /** Takes up so many places for a moment. */
    void visit(int places) {
        boolean fits = taken.addAndGet(places) <= capacity;
        Thread.onSpinWait();
        taken.addAndGet(-places);
        Trial.check(fits, "too many holders at once");
    }
}
