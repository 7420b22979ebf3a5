import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;

/** Sessions try for one mutex without waiting, and pause for 10 ms. Only wins count. */
final class LockPolls implements Workload {
    @Override
    public void run(Trial t) throws Exception {
        List<CuratorFramework> clients = t.clients();
        Room room = new Room(1);
        t.span(() -> Trial.parallel(clients.size(), caller -> {
            InterProcessMutex mutex = new InterProcessMutex(clients.get(caller), t.path);
            while (t.hasTime()) {
                long start = System.nanoTime();
                boolean won = mutex.acquire(0, TimeUnit.MILLISECONDS);
                t.sample(start);
                if (won) {
                    t.count(1);
                    room.visit(1);
                    mutex.release();
                }
                Thread.sleep(10);
            }
        }));
    }
}
