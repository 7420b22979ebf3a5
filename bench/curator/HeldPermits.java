/** Callers keep each permit for 200 ms. */
final class HeldPermits extends Permits {
    @Override
    void use(Room room) throws InterruptedException {
        room.stay(200);
    }
}
