import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;

/** Callers acquire and release one of size permits. */
class Permits implements Workload {
    @Override
    public void run(Trial t) throws Exception {
        List<CuratorFramework> clients = t.clients();
        Room room = new Room(t.size);
        t.loop(caller -> {
            InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(clients.get(caller), t.path, t.size);
            return () -> {
                Lease lease = semaphore.acquire();
                use(room);
                lease.close();
            };
        });
    }

    void use(Room room) throws InterruptedException {
        room.visit(1);
    }
}
